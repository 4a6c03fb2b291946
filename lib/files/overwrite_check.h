/* What a save must find out about the files already at its destination. */
#ifndef ONS_FILES_OVERWRITE_CHECK_H
#define ONS_FILES_OVERWRITE_CHECK_H

#include "files/save_state.h"

/* Lists the new files, and refuses any that would land on another, on something that is no file, on
 * a file that the source, the new model or another model needs, or where no rename can put it. */
onnxsize_status ons_overwrite_check(ons_save *save);

/* Warns of each data file that the model at the destination uses and the new one does not. */
onnxsize_status ons_report_unused_files(ons_save *save);

#endif
