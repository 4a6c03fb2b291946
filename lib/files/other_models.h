/* The rule that a save never changes bytes that another model in the folder uses. */
#ifndef ONS_FILES_OTHER_MODELS_H
#define ONS_FILES_OTHER_MODELS_H

#include "files/save_state.h"

/* Opens each other ".onnx" file of the folder, and fails if a new file would take its place or
 * change a byte that it refers to. What is no model is passed over. */
onnxsize_status ons_other_models_check(ons_save *save);

#endif
