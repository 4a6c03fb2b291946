/* What a save must find out about the files already at its destination. */
#ifndef ONS_OS_GUARD_H
#define ONS_OS_GUARD_H

#include "os/stage.h"

/* Refuses outputs that would land on one another, on something that is no file, or on a file that
 * the source needs, and warns of what the save leaves amiss. Tells whether anything is replaced. */
onnxsize_status ons_guard_save(const onnxsize_plan *plan, const ons_stage *stage,
                               const onnxsize_write_options *options, bool *replaces,
                               onnxsize_error *error);

#endif
