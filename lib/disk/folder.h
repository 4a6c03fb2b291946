/* A model's folder, in which its data files are looked for. For the path of one of those files, see
 * ons_model_file_path. */
#ifndef ONS_DISK_FOLDER_H
#define ONS_DISK_FOLDER_H

#include "disk/locate.h"

/* The real path of the folder, or NULL if the model has the caller's resolver or none. */
const char *ons_folder_of(const onnxsize_model *model);

#endif
