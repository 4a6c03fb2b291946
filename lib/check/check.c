/* Finds why readers would refuse a model: first as a whole, then its tensors, names and files. */
#include "base/abi.h"
#include "check/check_names.h"
#include "check/check_tensors.h"
#include "check/check_wire.h"
#include "model/defects.h"
#include "rules/web.h"

/* The latest IR version of the onnx.proto that schema/messages.c describes. */
enum { LATEST_IR_VERSION = 14 };

static onnxsize_status check_versions(ons_checker *c)
{
    const ons_index *index = &c->model->index;
    const int64_t version = (int64_t)index->ir_version;
    if (!index->version_frame)
        ONS_TRY(ONS_PROBLEM(c, ONS_FATAL, "the model has no ir_version; export it again"));
    else if (version < 1 || version > LATEST_IR_VERSION)
        ONS_TRY(
            ONS_PROBLEM(c, ONS_WARNING,
                        "its ir_version is not from 1 to %d, so readers up to onnx 1.24 refuse it",
                        LATEST_IR_VERSION));
    if (!index->has_opset)
        return ONS_PROBLEM(c, version >= ONS_NEEDS_OPSET ? ONS_FATAL : ONS_WARNING,
                           "the model imports no opset; was it cut short after its graph?");
    return ONNXSIZE_OK;
}

static onnxsize_status check_whole(ons_checker *c)
{
    const onnxsize_model *model = c->model;
    onnxsize_sizes sizes = {.struct_size = sizeof sizes, .model_bytes = model->index.source.size};
    /* A tensor that cannot be measured is reported later, with the other tensors. */
    if (onnxsize_model_measure(model, c->limit, &sizes, &c->problem) == ONNXSIZE_ERROR_MEMORY)
        return ONS_NO_MEMORY(c->error);
    if (sizes.model_bytes > c->limit)
        ONS_TRY(
            ONS_PROBLEM(c, ONS_FATAL,
                        "the model has %s bytes, %s over the limit of %s; `save` moves tensors out "
                        "to make it fit, or says why it cannot",
                        ONS_COUNT(sizes.model_bytes), ONS_COUNT(sizes.model_bytes - c->limit),
                        ONS_COUNT(c->limit)));
    uint64_t depth = model->index.depth;
    ONS_TRY(ons_report_read(c, ons_check_wire(&model->index, &c->cursor, &depth, &c->problem),
                            ONS_FATAL));
    if (depth > ONS_PROTOBUF_DEPTH)
        ONS_TRY(ONS_PROBLEM(c, ONS_FATAL, ONS_TOO_DEEP, ONS_COUNT(depth)));
    return model->index.options.root == ONNXSIZE_ROOT_MODEL ? check_versions(c) : ONNXSIZE_OK;
}

static onnxsize_status check_all(ons_checker *c, ons_file_checks *files)
{
    ONS_TRY(ons_file_checks_begin(files, c));
    ONS_TRY(check_whole(c));
    ONS_TRY(ons_check_tensors(c, files));
    ONS_TRY(ons_check_names(c));
    return ons_check_other_files(files);
}

onnxsize_status onnxsize_model_check_for(const onnxsize_model *model, int32_t target,
                                         uint64_t limit, onnxsize_report_fn report, void *user,
                                         uint64_t *error_count, onnxsize_error *error)
{
    if (!model || !error_count)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_option((uint32_t)target <= ONNXSIZE_TARGET_BUFFERS, "target", error));
    ons_checker c = {.model = model,
                     .target = target,
                     .limit = ons_target_limit(target, limit),
                     .report = report,
                     .user = user,
                     .error = error,
                     .cursor = ons_index_cursor(&model->index)};
    ons_file_checks files;
    const onnxsize_status status = check_all(&c, &files);
    *error_count = c.errors;
    ons_file_checks_free(&files);
    ons_cursor_free(&c.cursor);
    return status;
}

onnxsize_status onnxsize_model_check(const onnxsize_model *model, uint64_t limit,
                                     onnxsize_report_fn report, void *user, uint64_t *error_count,
                                     onnxsize_error *error)
{
    return onnxsize_model_check_for(model, ONNXSIZE_TARGET_DEFAULT, limit, report, user,
                                    error_count, error);
}
