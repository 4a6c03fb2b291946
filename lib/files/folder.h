/* A model's folder, in which its data files are looked for. */
#ifndef ONS_FILES_FOLDER_H
#define ONS_FILES_FOLDER_H

#include "platform/path.h"

/* The real path of the folder, or NULL if the model has the caller's resolver or none. */
const char *ons_folder_of(const onnxsize_model *model);

/* The path that a location stands for. */
const char *ons_folder_locate(ons_path *path, const char *folder, const char *location);

#endif
