/* Locations of data files, judged by their spelling alone. */
#ifndef ONS_INDEX_LOCATION_H
#define ONS_INDEX_LOCATION_H

#include "base/text.h"

enum {
    ONS_LOCATION_BACKSLASHES = 1,
    ONS_LOCATION_ESCAPES = 2, /* absolute, on a drive, or out of the folder by ".." */
    ONS_LOCATION_INVALID = 4  /* no file's name: empty, or with a NUL */
};

/* Rewrites a location in place, with '/' and without ".", needless ".." or empty parts. Lowers
 * `*size`, and returns the ONS_LOCATION_* flags that apply. */
uint8_t ons_location_normalize(char *location, size_t *size);

#endif
