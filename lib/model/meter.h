/* Reporting progress while the bytes of a model's tensors are read. */
#ifndef ONS_MODEL_METER_H
#define ONS_MODEL_METER_H

#include "model/model.h"

typedef struct ons_meter {
    onnxsize_progress_fn progress;
    void *user;
    uint64_t done;       /* bytes of the tensors before this one */
    uint64_t unreported; /* bytes read since the last report */
} ons_meter;

/* Notes that `read` more bytes were read, and reports once for each MiB. */
static inline onnxsize_status ons_meter_tick(ons_meter *meter, const onnxsize_model *model,
                                             uint64_t read, onnxsize_error *error)
{
    meter->unreported += read;
    if (meter->unreported < ONS_MIB)
        return ONNXSIZE_OK;
    meter->unreported = 0;
    return ons_progress(meter->progress, meter->user, meter->done, model->tensor_bytes, error);
}

#endif
