/* Will the model load? Each problem is first set as an error, then reported, and the check goes on.
 */
#include "index/location.h"
#include "model/tensor_reader.h"
#include "model/verify.h"
#include "rules/classify.h"
#include "schema/fields.h"

#define SAVE_REPAIRS "; `save` repairs this"

typedef struct checker {
    const onnxsize_model *model;
    onnxsize_report_fn report;
    void *user;
    onnxsize_error *error;
    uint64_t errors;
    onnxsize_error problem;
    uint8_t *classes;
    uint64_t *file_sizes; /* 0 until a file is done with; 1 at least after that */
    bool said_length;
    bool said_keys;
    ons_cursor cursor;
    ons_tensor_reader reader;
} checker;

/* Ends the check with `c->problem`, which is not the model's fault. */
static onnxsize_status give_up(const checker *c, onnxsize_status status)
{
    if (c->error)
        *c->error = c->problem;
    return status;
}

/* Reports `c->problem`, if `status` says there is one. */
static onnxsize_status report_problem(checker *c, onnxsize_status status, int32_t severity)
{
    if (status == ONNXSIZE_OK)
        return ONNXSIZE_OK;
    if (status == ONNXSIZE_ERROR_MEMORY)
        return give_up(c, status);
    c->errors += severity == ONNXSIZE_SEVERITY_ERROR;
    const int32_t code = c->report ? c->report(c->user, severity, c->problem.message) : 0;
    return ons_callback(code, "report", c->error);
}

#define PROBLEM(c, severity, ...)                                                                  \
    report_problem(c, ONS_FAIL(&(c)->problem, ONNXSIZE_ERROR_FORMAT, __VA_ARGS__),                 \
                   ONNXSIZE_SEVERITY_##severity)

static onnxsize_status check_whole(checker *c, uint64_t limit)
{
    const onnxsize_model *model = c->model;
    onnxsize_sizes sizes = {.struct_size = sizeof sizes, .model_bytes = model->index.source.size};
    /* A tensor that cannot be measured is reported in its turn. */
    if (onnxsize_model_measure(model, limit, &sizes, &c->problem) == ONNXSIZE_ERROR_MEMORY)
        return ONS_NO_MEMORY(c->error);
    if (sizes.model_bytes > limit)
        ONS_TRY(PROBLEM(c, ERROR,
                        "the model has %s bytes, %s over the limit of %s; `save` moves tensors out "
                        "to make it fit, or says why it cannot",
                        ONS_COUNT(sizes.model_bytes), ONS_COUNT(sizes.model_bytes - limit),
                        ONS_COUNT(limit)));
    if (model->index.depth > ONS_PROTOBUF_DEPTH)
        ONS_TRY(PROBLEM(c, ERROR, ONS_TOO_DEEP, ONS_COUNT(model->index.depth)));
    if (model->index.options.root == ONNXSIZE_ROOT_MODEL && !model->index.has_opset &&
        model->index.ir_version >= ONS_NEEDS_OPSET)
        ONS_TRY(PROBLEM(c, ERROR, "the model imports no opset; was it cut short after its graph?"));
    return ONNXSIZE_OK;
}

/* Each file is opened once if it is whole, and reported once if it is not. */
static onnxsize_status check_file(checker *c, const ons_tensor *tensor)
{
    const ons_file *file = &c->model->index.files.items[tensor->file];
    if (c->file_sizes[tensor->file])
        return ONNXSIZE_OK;
    const onnxsize_status status = ons_tensor_reader_open_file(&c->reader, tensor, &c->problem);
    if (status == ONNXSIZE_OK && c->reader.file.source.size < file->bytes)
        return ONNXSIZE_OK;
    c->file_sizes[tensor->file] =
        status == ONNXSIZE_OK ? ons_max(c->reader.file.source.size, 1) : 1;
    ONS_TRY(report_problem(c, status, ONNXSIZE_SEVERITY_ERROR));
    if (status == ONNXSIZE_OK && c->reader.file.source.flags & ONNXSIZE_SOURCE_LINK)
        ONS_TRY(PROBLEM(c, WARNING,
                        "%s is a symbolic or hard link, which ONNX Runtime follows and onnx "
                        "refuses" SAVE_REPAIRS,
                        ONS_QUOTE_C(file->location)));
    if (status == ONNXSIZE_OK && file->form & (ONS_LOCATION_BACKSLASHES | ONS_LOCATION_ESCAPES))
        ONS_TRY(PROBLEM(c, ERROR, "the location of %s %s" SAVE_REPAIRS, ONS_QUOTE_C(file->location),
                        file->form & ONS_LOCATION_ESCAPES
                            ? "leaves the model's folder, which readers refuse"
                            : "has backslashes, which readers follow only on Windows"));
    return ONNXSIZE_OK;
}

/* A writer gives all of its references the same form, so one warning stands for them all. */
static onnxsize_status check_keys(checker *c, const ons_tensor *tensor)
{
    const bool file_goes_on = c->file_sizes[tensor->file] > tensor->offset + tensor->bytes;
    const bool misread =
        tensor->flags & ONS_STATES_LENGTH ? tensor->flags & ONS_ZERO_LENGTH : file_goes_on;
    if (misread && tensor->bytes && !c->said_length) {
        c->said_length = true;
        ONS_TRY(PROBLEM(c, WARNING,
                        "tensor %s: its length is absent or 0, so onnx reads the wrong number of "
                        "bytes" SAVE_REPAIRS,
                        ONS_QUOTE(ons_tensor_name(tensor))));
    }
    if (tensor->flags & ONS_FOREIGN_KEYS && !c->said_keys) {
        c->said_keys = true;
        ONS_TRY(PROBLEM(
            c, WARNING,
            "tensor %s: its reference has an unknown key, which ONNX Runtime refuses" SAVE_REPAIRS,
            ONS_QUOTE(ons_tensor_name(tensor))));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_tensor(checker *c, const ons_tensor *tensor, uint8_t class_)
{
    onnxsize_status status = ons_tensor_has_data(c->model, tensor, &c->problem);
    if (status == ONNXSIZE_OK)
        status = ons_tensor_verify(c->model, tensor, &c->cursor, NULL, &c->problem);
    if (status == ONNXSIZE_ERROR_CALLBACK || status == ONNXSIZE_ERROR_IO)
        return give_up(c, status);
    if (status != ONNXSIZE_OK)
        return report_problem(c, status, ONNXSIZE_SEVERITY_ERROR);
    if (tensor->storage == ONNXSIZE_STORAGE_MEMORY)
        return PROBLEM(c, ERROR,
                       "tensor %s: its data is at a memory address, which no reader follows in a "
                       "model that it loads" SAVE_REPAIRS,
                       ONS_QUOTE(ons_tensor_name(tensor)));
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL)
        return ONNXSIZE_OK;
    ONS_TRY(check_file(c, tensor));
    ONS_TRY(check_keys(c, tensor));

    const bool fatal = ons_class_breaks_loading(class_);
    if (class_ == ONS_SAFE || !ons_class_can_move(class_))
        return ONNXSIZE_OK;
    ons_error_set(&c->problem, ONNXSIZE_ERROR_FORMAT,
                  "tensor %s is external but %s be inline, since %s" SAVE_REPAIRS,
                  ONS_QUOTE(ons_tensor_name(tensor)), fatal ? "must" : "should",
                  ons_class_text(class_));
    return report_problem(c, ONNXSIZE_ERROR_FORMAT,
                          fatal ? ONNXSIZE_SEVERITY_ERROR : ONNXSIZE_SEVERITY_WARNING);
}

static onnxsize_status check_all(checker *c, uint64_t limit)
{
    const onnxsize_model *model = c->model;
    ONS_TRY(check_whole(c, limit));
    c->file_sizes =
        ons_allocate_zeroed(&model->heap, model->index.files.count, sizeof *c->file_sizes);
    if (!c->file_sizes)
        return ONS_NO_MEMORY(c->error);
    if (model->index.files.count)
        ONS_TRY(ons_classify(model, ONNXSIZE_TARGET_DEFAULT, &c->classes, c->error));
    for (size_t i = 0; i < model->tensors.count; i++)
        ONS_TRY(check_tensor(c, &model->tensors.items[i], c->classes ? c->classes[i] : ONS_SAFE));
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_check(const onnxsize_model *model, uint64_t limit,
                                     onnxsize_report_fn report, void *user, uint64_t *error_count,
                                     onnxsize_error *error)
{
    if (!model || !error_count)
        return ONS_NULL_ARGUMENT(error);
    checker c = {.model = model, .report = report, .user = user, .error = error};
    c.cursor = ons_index_cursor(&model->index);
    ons_tensor_reader_init(&c.reader, model);
    const onnxsize_status status = check_all(&c, limit);
    *error_count = c.errors;
    ons_tensor_reader_free(&c.reader);
    ons_cursor_free(&c.cursor);
    ons_free(&model->heap, c.classes);
    ons_free(&model->heap, c.file_sizes);
    return status;
}
