/* Reads the raw bytes of a model's tensors, however they are stored, one tensor at a time. */
#ifndef ONS_MODEL_TENSOR_READER_H
#define ONS_MODEL_TENSOR_READER_H

#include "data/payload_reader.h"
#include "model/data_file.h"

/* It begins as ons_tensor_reader_init leaves it, and must not move. */
typedef struct ons_tensor_reader {
    const onnxsize_model *model;
    const ons_tensor *tensor;       /* the one that `bytes` is reading, or NULL */
    bool file_finished;             /* that tensor was the last in `file` */
    ONS_ARRAY(ons_data_file) other; /* still open, since they will be needed again */
    ons_data_file file;             /* the data file that was needed most recently */
    ons_payload_reader bytes;
} ons_tensor_reader;

void ons_tensor_reader_init(ons_tensor_reader *reader, const onnxsize_model *model);
void ons_tensor_reader_free(ons_tensor_reader *reader);

/* Makes the next tensors another model's. Memory still comes from the first one. */
static inline void ons_tensor_reader_turn(ons_tensor_reader *reader, const onnxsize_model *model)
{
    reader->model = model;
}

/* Starts to read a tensor, whose record must not move until the reader stops or turns to another.
 */
onnxsize_status ons_tensor_reader_start(ons_tensor_reader *reader, const ons_tensor *tensor,
                                        onnxsize_error *error);
void ons_tensor_reader_stop(ons_tensor_reader *reader);

/* Lends the positions of the present tensor's typed values, or NULL. */
static inline void ons_tensor_reader_set_positions(ons_tensor_reader *reader,
                                                   const ons_typed_position *positions)
{
    reader->bytes.typed.positions = positions;
}

/* As ons_payload_reader_view, after turning to the tensor if need be. */
onnxsize_status ons_tensor_reader_view(ons_tensor_reader *reader, const ons_tensor *tensor,
                                       uint64_t offset, uint64_t size, ons_view *view,
                                       onnxsize_error *error);

/* Reads all of a tensor's raw bytes into `out`. */
onnxsize_status ons_tensor_reader_copy(ons_tensor_reader *reader, const ons_tensor *tensor,
                                       uint8_t *out, onnxsize_error *error);

/* If a data file holds the tensor's bytes, opens it as `file` and fails unless they are all there.
 * Reads none of them. */
onnxsize_status ons_tensor_reader_open_file(ons_tensor_reader *reader, const ons_tensor *tensor,
                                            onnxsize_error *error);

#endif
