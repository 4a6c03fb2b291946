/* The name of a stage, the hidden folder in which a save makes its files. files/stage.h tells what
 * is in one. Opening a model needs the name too, to explain a model that a killed save moved. */
#ifndef ONS_DISK_STAGE_PATH_H
#define ONS_DISK_STAGE_PATH_H

#include "platform/path.h"

#define ONS_STAGE_SUFFIX ".onnxsize-save"

/* The file in a stage that appears once all the new files are whole. */
#define ONS_STAGE_NAMES "names"

/* The stage of the model at a path. */
const char *ons_stage_of(ons_path *stage, const char *model);

#endif
