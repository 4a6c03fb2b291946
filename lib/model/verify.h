/* Whether a tensor can be relied on, where that takes reading it. Each function fails with a
 * message that names the tensor. */
#ifndef ONS_MODEL_VERIFY_H
#define ONS_MODEL_VERIFY_H

#include "data/typed_reader.h"
#include "model/defects.h"
#include "model/meter.h"

/* As ons_tensor_is_sound, and also counts its values if they are varints, and compares a
 * reference with any raw_data beside it. It may attach `cursor` to another source. `meter` may be
 * NULL. */
onnxsize_status ons_tensor_verify(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, onnxsize_error *error);

/* As ons_tensor_verify. If the tensor has many typed values, also sets `*positions` to a table in
 * `arena` by which a reader can start in the middle of them. */
onnxsize_status ons_tensor_survey(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, ons_arena *arena,
                                  const ons_typed_position **positions, onnxsize_error *error);

/* As ons_tensor_has_data, and also fails unless its values can be read as raw bytes. */
onnxsize_status ons_tensor_has_raw_bytes(const onnxsize_model *model, const ons_tensor *tensor,
                                         onnxsize_error *error);

#endif
