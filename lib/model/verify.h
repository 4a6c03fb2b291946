/* Whether a tensor can be relied on. Each function fails with a message that names the tensor. */
#ifndef ONS_MODEL_VERIFY_H
#define ONS_MODEL_VERIFY_H

#include "data/typed_reader.h"
#include "model/model.h"

/* Progress through the bytes of all of a model's tensors. */
typedef struct ons_meter {
    onnxsize_progress_fn progress;
    void *user;
    uint64_t done;       /* bytes of the tensors before this one */
    uint64_t unreported; /* bytes read since the last report */
} ons_meter;

/* Notes that `read` more bytes were read, and reports if it is time. */
onnxsize_status ons_meter_tick(ons_meter *meter, const onnxsize_model *model, uint64_t read,
                               onnxsize_error *error);

/* A format that takes the model's depth. */
#define ONS_TOO_DEEP                                                                               \
    "messages are nested %s deep and protobuf reads 100, so readers refuse the model; flatten "    \
    "its subgraphs"

/* Fails if it cannot be measured. */
onnxsize_status ons_tensor_has_size(const ons_tensor *tensor, onnxsize_error *error);

/* Fails if the index found that it contradicts itself, or if it is at an untrusted address. */
onnxsize_status ons_tensor_is_sound(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error);

/* The same, and also fails if it has no data. */
onnxsize_status ons_tensor_has_data(const onnxsize_model *model, const ons_tensor *tensor,
                                    onnxsize_error *error);

/* The same as ons_tensor_is_sound, and also counts its values if they are varints, and compares a
 * reference with any raw_data beside it. It may attach `cursor` to another source. `meter` may be
 * NULL. */
onnxsize_status ons_tensor_verify(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, onnxsize_error *error);

/* The same, and if it has many typed values sets `*positions` to theirs, in `arena`. */
onnxsize_status ons_tensor_survey(const onnxsize_model *model, const ons_tensor *tensor,
                                  ons_cursor *cursor, ons_meter *meter, ons_arena *arena,
                                  const ons_typed_position **positions, onnxsize_error *error);

/* The same as ons_tensor_has_data, and also fails unless its values can be read as raw bytes. */
onnxsize_status ons_tensor_has_raw_bytes(const onnxsize_model *model, const ons_tensor *tensor,
                                         onnxsize_error *error);

/* Whether it has values that cannot be turned into raw bytes. */
static inline bool ons_tensor_is_opaque(const ons_tensor *tensor)
{
    return tensor->storage == ONNXSIZE_STORAGE_TYPED && tensor->flags & (ONS_UNSIZED | ONS_SPLIT);
}

#endif
