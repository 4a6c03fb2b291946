/* A model's folder, in which its data files are looked for. */
#ifndef ONS_DISK_FOLDER_H
#define ONS_DISK_FOLDER_H

#include "platform/path.h"

/* The real path of the folder, or NULL if the model has the caller's resolver or none. */
const char *ons_folder_of(const onnxsize_model *model);

/* The path that a location stands for. */
const char *ons_folder_locate(ons_path *path, const char *folder, const char *location);

/* The path in `folder` of a file that is `spelled` so in a model. Backslashes and a drive are taken
 * as plain characters if a file of that name is there, and as on Windows if not. Gives the
 * ONS_LOCATION_* flags of the reading that it took, and ONS_FOUND_AS_SPELLED for the first. */
unsigned ons_folder_find(ons_path *path, const char *folder, const char *spelled);

/* The file that the caller named in place of the one that is `spelled` so, or NULL. */
const char *ons_folder_moved(const onnxsize_model *model, const char *spelled);

#endif
