/* Where a tensor's bytes are, whatever its storage. Nothing else works that out. */
#ifndef ONS_MODEL_ORIGIN_H
#define ONS_MODEL_ORIGIN_H

#include "data/payload_reader.h"
#include "model/model.h"

typedef struct ons_origin {
    const onnxsize_model *model; /* whose source or data file holds them: perhaps another one */
    const ons_tensor *tensor;    /* in that model */
    uint32_t file;               /* that data file, or ONS_NONE */
    onnxsize_payload payload;    /* settled, except that with a `file` it has no `source` yet */
    ons_encoding encoding;
    ons_start_fn start; /* for ons_origin_start */
} ons_origin;

/* `tensor` is the model's or a plan's. One with no data, or a defect, gets a payload with no bytes.
 */
void ons_origin_of(const onnxsize_model *model, const ons_tensor *tensor, ons_origin *origin);

/* As ons_payload_reader_start. An origin in a data file must have been given that file's source. */
onnxsize_status ons_origin_start(const ons_origin *origin, ons_payload_reader *reader,
                                 onnxsize_error *error);

/* Whether the raw bytes lie as they are at `payload.data`, or at `payload.offset` of the source or
 * the data file. */
bool ons_origin_is_raw(const ons_origin *origin);

/* Where the raw bytes lie in memory, whole and in order, or NULL. */
const void *ons_origin_memory(const ons_origin *origin);

/* Whether several threads may read them at once. */
bool ons_origin_allows_threads(const ons_origin *origin);

#endif
