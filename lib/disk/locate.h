/* From a location, as a model spells it, to a path. */
#ifndef ONS_DISK_LOCATE_H
#define ONS_DISK_LOCATE_H

#include "platform/path.h"

/* The location joined to the folder as it is, which leaves any ".." for the system to follow. */
const char *ons_folder_locate(ons_path *path, const char *folder, const char *location);

/* The path in `folder` that the library reads for a location. Backslashes and a drive are plain
 * characters if a file of that very name is there, and mean what they do on Windows if not. Returns
 * the ONS_LOCATION_* flags of the reading that it chose. */
unsigned ons_folder_find(ons_path *path, const char *folder, const char *spelled);

#endif
