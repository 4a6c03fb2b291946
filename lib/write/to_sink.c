/* Writing an output, or a range of one, to the caller's sink. */
#include "base/abi.h"
#include "base/sink.h"
#include "write/push.h"

onnxsize_status onnxsize_plan_write_range(const onnxsize_plan *plan, uint64_t output,
                                          uint64_t offset, uint64_t size, onnxsize_sink_fn sink,
                                          void *user, const onnxsize_write_options *options,
                                          onnxsize_error *error)
{
    if (!plan || !sink)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options settings;
    ONS_TRY(ons_write_options_in(&settings, options, __func__, error));
    ONS_TRY(ons_check_index(output, plan->outputs.count, "output", error));
    const ons_output *whole = &plan->outputs.items[output];
    if (offset > whole->bytes || size > whole->bytes - offset)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "%s bytes from offset %s pass the end of %s, which has %s", ONS_COUNT(size),
                        ONS_COUNT(offset), ONS_PATH(whole->name), ONS_COUNT(whole->bytes));
    ONS_TRY(ons_plan_verify_range(plan, whole, offset, size, error));

    onnxsize_reader *reader = NULL;
    ONS_TRY(onnxsize_reader_open_output(plan, output, &reader, error));
    ons_sink out = {.sink = sink, .user = user, .options = &settings, .total = size};
    const ons_target target = {ons_sink_put, NULL, &out, true};
    const onnxsize_status status = ons_reader_push(reader, offset, size, &target, error);
    onnxsize_reader_free(reader);
    return status;
}

onnxsize_status onnxsize_plan_write(const onnxsize_plan *plan, uint64_t output,
                                    onnxsize_sink_fn sink, void *user,
                                    const onnxsize_write_options *options, onnxsize_error *error)
{
    if (!plan || !sink)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options settings;
    ONS_TRY(ons_write_options_in(&settings, options, __func__, error));
    ONS_TRY(ons_check_index(output, plan->outputs.count, "output", error));
    if (!output || plan->lacks_data)
        ONS_TRY(onnxsize_plan_verify(plan, error));
    return onnxsize_plan_write_range(plan, output, 0, plan->outputs.items[output].bytes, sink, user,
                                     &settings, error);
}
