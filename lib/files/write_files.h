/* Writing the new files of a save. */
#ifndef ONS_FILES_WRITE_FILES_H
#define ONS_FILES_WRITE_FILES_H

#include "files/save_state.h"

/* Writes them into the stage, with the permissions of the files that they replace. Fails at once if
 * they cannot fit. */
onnxsize_status ons_write_staged(ons_save *save);

/* Writes each at its own path, from start to end, on the calling thread. The model is opened first,
 * with `access`, and written last, so that no graph lies beside another model's weights. */
onnxsize_status ons_write_direct(ons_save *save, ons_access access);

#endif
