/* Which of a committed model's tensors are the ones that were added.
 *
 * A tensor is one if it refers to exactly the range that an added tensor was given. But the model
 * may come with an older file of the same name, as when a writer replaces the model that it reads,
 * and then a range can mean either file. So the reference must also have the added tensor's name,
 * or be marked: its first key is "offset", where other tools put "location". A mark survives
 * copying and renaming, and every reader ignores it. Where an added range has a marked reference,
 * those with no mark mean the older file. */
#ifndef ONS_WRITER_MATCH_H
#define ONS_WRITER_MATCH_H

#include "writer/state.h"

/* Sets each of `found`, by tensor of the model, to its entry in the writer's `added` or to NULL. It
 * fails for a reference into a writer's file that matches no added tensor, or could also mean the
 * older file. */
onnxsize_status ons_match_added(onnxsize_writer *writer, const onnxsize_model *model,
                                const ons_added **found, onnxsize_error *error);

#endif
