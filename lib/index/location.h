/* Locations of data files, judged by their spelling alone. */
#ifndef ONS_INDEX_LOCATION_H
#define ONS_INDEX_LOCATION_H

#include "base/text.h"

enum {
    ONS_LOCATION_BACKSLASHES = 1,
    ONS_LOCATION_ESCAPES = 2,     /* absolute, on a drive, or out of the folder by ".." */
    ONS_LOCATION_INVALID = 4,     /* no file's name: empty, or with a NUL */
    ONS_LOCATION_DRIVE = 8,       /* begins with a letter and a colon */
    ONS_LOCATION_CLIMBS = 16,     /* a ".." takes back the part before it */
    ONS_LOCATION_FOLDER_END = 32, /* ends with "/", "/." or "/..", which readers refuse */
    ONS_LOCATION_DOTS_PART = 64,  /* has a part such as "...", which onnx refuses */
    /* Set by ons_folder_find: a file has this very name, backslashes or drive included. */
    ONS_LOCATION_AS_SPELLED = 128,
    /* These have a meaning on Windows, and are plain characters elsewhere. */
    ONS_LOCATION_WINDOWS_ONLY = ONS_LOCATION_BACKSLASHES | ONS_LOCATION_DRIVE
};

/* Rewrites a location in place, with '/' and without ".", needless ".." or empty parts. Lowers
 * `*size`, and returns the ONS_LOCATION_* flags that apply. With `windows`, a backslash separates
 * parts and a drive makes the location absolute; without, both are plain characters. */
uint8_t ons_location_normalize_as(char *location, size_t *size, bool windows);

/* The form that means the same on every system. */
static inline uint8_t ons_location_normalize(char *location, size_t *size)
{
    return ons_location_normalize_as(location, size, true);
}

/* Whether a location stands for a weight that was detached from its model, and not for a file. */
static inline bool ons_location_is_detached(const char *location)
{
    return location[0] == '#';
}

#endif
