/* Finds why readers would refuse a model's wire format, its tensors or its files. A problem is an
 * error if the model loads nowhere, and a warning if some reader takes it. Each is first set as
 * `problem`, then reported, and the check goes on. */
#include "base/abi.h"
#include "index/tensor_scan.h"
#include "model/measure.h"
#include "model/tensor_reader.h"
#include "model/value_faults.h"
#include "model/verify.h"
#include "rules/check_wire.h"
#include "rules/classify.h"
#include "rules/web.h"
#include "schema/types.h"

/* How to report a problem: a severity, and whether a save that can run at all removes it. */
enum { WARNING = ONNXSIZE_SEVERITY_WARNING, FATAL = ONNXSIZE_SEVERITY_ERROR, REPAIRED = 2 };

/* The latest IR version of the onnx.proto that schema/messages.c describes. */
enum { LATEST_IR_VERSION = 14 };

/* What a reference adds to a tensor, with a file name of ordinary length. */
enum { REFERENCE_BYTES = 80 };

typedef struct file_state {
    uint64_t size;
    bool opened;
    bool failed;
} file_state;

typedef struct checker {
    const onnxsize_model *model;
    int32_t target;
    uint64_t limit;
    onnxsize_report_fn report;
    void *user;
    onnxsize_error *error;
    uint64_t errors;
    uint8_t *classes; /* NULL until they are needed */
    file_state *files;
    unsigned reported; /* a bit for each of `tensor_faults` */
    bool save_tried;
    bool save_can_run;
    ons_cursor cursor;
    ons_tensor_reader reader;
    onnxsize_error problem;
} checker;

static onnxsize_status classify(checker *c)
{
    return c->classes ? ONNXSIZE_OK : ons_classify(c->model, c->target, &c->classes, c->error);
}

/* Fails unless every tensor can be read, and the model fits once the safe ones have moved out. */
static onnxsize_status try_save(checker *c, ons_tensor_reader *reader, uint64_t *sizes)
{
    const onnxsize_model *model = c->model;
    const bool web = c->target == ONNXSIZE_TARGET_WEB;
    /* Any two files in a row hold more than one could. */
    bool fits = !web || model->tensor_bytes <= ONS_WEB_BYTES * (ONS_WEB_FILES / 2);
    ons_sizes_clear(model, sizes);
    for (size_t i = 0; i < model->tensors.count; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        ONS_TRY(ons_tensor_has_data(model, tensor, NULL));
        ONS_TRY(ons_tensor_verify(model, tensor, &c->cursor, NULL, NULL));
        if (tensor->bytes)
            ONS_TRY(ons_tensor_reader_open_file(reader, tensor, NULL));
        const bool moves = c->classes[i] == ONS_SAFE && tensor->bytes > REFERENCE_BYTES;
        sizes[tensor->frame] = moves ? tensor->kept + REFERENCE_BYTES : ons_inline_size(tensor);
        fits &= !web || tensor->bytes <= ONS_WEB_BYTES;
    }
    for (uint32_t i = 0; i < model->index.files.count; i++) {
        ons_data_file side = {0};
        if (model->index.files.items[i].kind == ONNXSIZE_FILE_SIDE)
            ONS_TRY(ons_data_file_open(&side, model, i, NULL));
        ons_data_file_close(&side);
    }
    return fits && ons_sizes_resize(model, sizes) <= c->limit ? ONNXSIZE_OK
                                                              : ONNXSIZE_ERROR_TOO_LARGE;
}

/* Adds to `c->problem` that a save repairs it, unless something else would stop that save. */
static onnxsize_status offer_repair(checker *c)
{
    const onnxsize_model *model = c->model;
    if (!c->save_tried) {
        ONS_TRY(classify(c));
        ons_tensor_reader reader;
        ons_tensor_reader_init(&reader, model);
        uint64_t *sizes = ons_allocate(&model->heap, ons_model_frame_count(model), sizeof *sizes);
        const onnxsize_status status = sizes ? try_save(c, &reader, sizes) : ONNXSIZE_ERROR_MEMORY;
        ons_free(&model->heap, sizes);
        ons_tensor_reader_free(&reader);
        if (status == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(c->error);
        c->save_tried = true;
        c->save_can_run = status == ONNXSIZE_OK;
    }
    if (c->save_can_run)
        ons_error_append(&c->problem, "; `save` repairs this%s",
                         c->target ? " for the same target (--target)" : "");
    return ONNXSIZE_OK;
}

/* Ends the check with `c->problem`, which is not the model's fault. */
static onnxsize_status give_up(const checker *c, onnxsize_status status)
{
    if (c->error)
        *c->error = c->problem;
    return status;
}

/* Reports `c->problem`, if `status` says there is one. */
static onnxsize_status report_problem(checker *c, onnxsize_status status, int how)
{
    if (status == ONNXSIZE_OK)
        return ONNXSIZE_OK;
    if (status == ONNXSIZE_ERROR_MEMORY)
        return give_up(c, status);
    c->errors += (how & FATAL) != 0;
    if (!c->report)
        return ONNXSIZE_OK;
    if (how & REPAIRED)
        ONS_TRY(offer_repair(c));
    return ons_callback(c->report(c->user, how & FATAL, c->problem.message), "report", c->error);
}

/* The same for a status that may also say that the model's own source could not be read. */
static onnxsize_status report_read(checker *c, onnxsize_status status, int how)
{
    if (status == ONNXSIZE_ERROR_CALLBACK || status == ONNXSIZE_ERROR_IO)
        return give_up(c, status);
    return report_problem(c, status, how);
}

#define PROBLEM(c, how, ...)                                                                       \
    report_problem(c, ONS_FAIL(&(c)->problem, ONNXSIZE_ERROR_FORMAT, __VA_ARGS__), how)

static onnxsize_status check_versions(checker *c)
{
    const ons_index *index = &c->model->index;
    const int64_t version = (int64_t)index->ir_version;
    if (!index->version_frame)
        ONS_TRY(PROBLEM(c, FATAL, "the model has no ir_version; export it again"));
    else if (version < 1 || version > LATEST_IR_VERSION)
        ONS_TRY(PROBLEM(c, WARNING,
                        "its ir_version is not from 1 to %d, so readers up to onnx 1.24 refuse it",
                        LATEST_IR_VERSION));
    if (!index->has_opset)
        return PROBLEM(c, version >= ONS_NEEDS_OPSET ? FATAL : WARNING,
                       "the model imports no opset; was it cut short after its graph?");
    return ONNXSIZE_OK;
}

static onnxsize_status check_whole(checker *c)
{
    const onnxsize_model *model = c->model;
    onnxsize_sizes sizes = {.struct_size = sizeof sizes, .model_bytes = model->index.source.size};
    /* A tensor that cannot be measured is reported in its turn. */
    if (onnxsize_model_measure(model, c->limit, &sizes, &c->problem) == ONNXSIZE_ERROR_MEMORY)
        return ONS_NO_MEMORY(c->error);
    if (sizes.model_bytes > c->limit)
        ONS_TRY(PROBLEM(c, FATAL,
                        "the model has %s bytes, %s over the limit of %s; `save` moves tensors out "
                        "to make it fit, or says why it cannot",
                        ONS_COUNT(sizes.model_bytes), ONS_COUNT(sizes.model_bytes - c->limit),
                        ONS_COUNT(c->limit)));
    uint64_t depth = model->index.depth;
    ONS_TRY(report_read(c, ons_check_wire(&model->index, &c->cursor, &depth, &c->problem), FATAL));
    if (depth > ONS_PROTOBUF_DEPTH)
        ONS_TRY(PROBLEM(c, FATAL, ONS_TOO_DEEP, ONS_COUNT(depth)));
    return model->index.options.root == ONNXSIZE_ROOT_MODEL ? check_versions(c) : ONNXSIZE_OK;
}

/* Reports the `status` of opening a file, and the first time, what readers make of its location. */
static onnxsize_status check_opened(checker *c, uint32_t number, ons_data_file *opened,
                                    onnxsize_status status)
{
    const ons_file *file = &c->model->index.files.items[number];
    file_state *state = &c->files[number];
    state->failed = status != ONNXSIZE_OK;
    if (state->failed || state->opened)
        return report_problem(c, status, FATAL);
    *state = (file_state){.size = opened->source.size, .opened = true};
    const int repaired = file->kind == ONNXSIZE_FILE_SIDE ? 0 : REPAIRED;
    int32_t severity = 0;
    /* All warnings but one are about onnx, which reads neither side files nor buffers. */
    const bool warn = (repaired && !c->target) || opened->faults & ONS_FOUND_MISSING_FOLDER;
    for (const char *fault = NULL; (fault = ons_data_file_fault(opened, &severity));)
        if (severity == FATAL || warn)
            ONS_TRY(PROBLEM(c, severity | repaired, "%s %s", ONS_PATH(file->location), fault));
    return ONNXSIZE_OK;
}

/* A file is opened once if it is whole, and reported once if it is not. */
static onnxsize_status check_data_file(checker *c, const ons_tensor *tensor)
{
    const file_state *state = &c->files[tensor->file];
    if (state->failed || (state->opened && tensor->offset + tensor->bytes <= state->size))
        return ONNXSIZE_OK;
    return check_opened(c, tensor->file, &c->reader.file,
                        ons_tensor_reader_open_file(&c->reader, tensor, &c->problem));
}

/* A writer gives all of its tensors the same form, so the first of each stands for the rest. */
enum {
    NO_LENGTH,
    FOREIGN_KEY,
    FAULTY_KEY,
    ALSO_RAW,
    MISALIGNED,
    EMPTY_RAW,
    NO_TYPE,
    LATER_TYPE,
    SEGMENT
};

static const char tensor_faults[] =
    "its length is absent or 0, so onnx reads the wrong number of bytes\0"
    "its reference has an unknown key, which ONNX Runtime refuses\0"
    "its reference has two locations, or a key with an empty or bad value, which ONNX Runtime "
    "refuses\0"
    "it has raw_data beside its reference, which onnx's checker refuses\0"
    "its offset is not aligned to its elements, which can break ONNX Runtime on a GPU\0"
    "it has an empty raw_data, which readers take in place of its values\0"
    "it has no data_type; export the model again\0"
    "its data_type is not in onnx 1.24, so only later readers can load it\0"
    "it is only a segment, which onnx cannot read";

/* A bit for each of `tensor_faults` that the tensor has. */
static unsigned faults_of(const checker *c, const ons_tensor *tensor)
{
    const unsigned flags = tensor->flags;
    const ons_type type = *ons_type_of(tensor->type);
    unsigned faults = flags & ONS_EMPTY_RAW ? 1U << EMPTY_RAW : 0;
    if (flags & ONS_UNSIZED)
        faults |= 1U << (tensor->type <= 0 ? NO_TYPE : type.field ? SEGMENT : LATER_TYPE);
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL)
        return faults;
    const bool file_goes_on = c->files[tensor->file].size > tensor->offset + tensor->bytes;
    if (tensor->bytes && (flags & ONS_STATES_LENGTH ? flags & ONS_ZERO_LENGTH : file_goes_on))
        faults |= 1U << NO_LENGTH;
    if (tensor->bytes && type.unit && tensor->offset % type.unit)
        faults |= 1U << MISALIGNED;
    return faults | (flags & ONS_FOREIGN_KEYS ? 1U << FOREIGN_KEY : 0) |
           (flags & ONS_FAULTY_KEYS ? 1U << FAULTY_KEY : 0) |
           (flags & ONS_ALSO_RAW ? 1U << ALSO_RAW : 0);
}

static onnxsize_status check_form(checker *c, const ons_tensor *tensor)
{
    /* The other targets have ONNX Runtime as their only reader. */
    const unsigned fatal =
        1U << EMPTY_RAW | 1U << NO_TYPE | (c->target ? 1U << FOREIGN_KEY | 1U << FAULTY_KEY : 0);
    const unsigned faults = faults_of(c, tensor) & ~c->reported;
    c->reported |= faults;
    const char *text = tensor_faults;
    for (int fault = 0; faults >> fault; fault++, text += strlen(text) + 1) {
        const bool repaired = fault <= EMPTY_RAW && ons_inline_size(tensor) != ONS_UNTOUCHED;
        if (faults >> fault & 1)
            ONS_TRY(PROBLEM(c, (fatal >> fault & 1 ? FATAL : WARNING) | (repaired ? REPAIRED : 0),
                            "tensor %s: %s", ONS_NAME(ons_tensor_name(tensor)), text));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_place(checker *c, const ons_tensor *tensor, size_t index)
{
    ONS_TRY(classify(c));
    const uint8_t class_ = c->classes[index];
    if (class_ == ONS_SAFE || !ons_class_can_move(class_))
        return ONNXSIZE_OK;
    const bool fatal = ons_class_breaks_loading(class_);
    return PROBLEM(
        c, (fatal ? FATAL : WARNING) | REPAIRED, "tensor %s is external but %s be inline, since %s",
        ONS_NAME(ons_tensor_name(tensor)), fatal ? "must" : "should", ons_class_text(class_));
}

static onnxsize_status check_tensor(checker *c, size_t index)
{
    const ons_tensor *tensor = &c->model->tensors.items[index];
    const bool external = tensor->storage == ONNXSIZE_STORAGE_EXTERNAL;
    if (external)
        ONS_TRY(check_data_file(c, tensor));
    onnxsize_status status = ons_tensor_has_data(c->model, tensor, &c->problem);
    if (status == ONNXSIZE_OK && !(external && c->files[tensor->file].failed))
        status = ons_tensor_verify(c->model, tensor, &c->cursor, NULL, &c->problem);
    if (status != ONNXSIZE_OK)
        return external ? report_problem(c, status, FATAL) : report_read(c, status, FATAL);
    if (tensor->storage == ONNXSIZE_STORAGE_MEMORY)
        return PROBLEM(c, FATAL | REPAIRED,
                       "tensor %s: its data is at a memory address, which no reader follows in a "
                       "model that it loads",
                       ONS_NAME(ons_tensor_name(tensor)));
    ONS_TRY(check_form(c, tensor));
    if (external)
        return check_place(c, tensor, index);
    return report_read(c, ons_tensor_values_fit(c->model, tensor, &c->problem), WARNING);
}

/* What the tensors have left to say of a file. */
static onnxsize_status check_file(checker *c, uint32_t number)
{
    const ons_file *file = &c->model->index.files.items[number];
    const file_state *state = &c->files[number];
    if (file->kind == ONNXSIZE_FILE_SIDE) {
        ons_data_file opened;
        onnxsize_status status = ons_data_file_open(&opened, c->model, number, &c->problem);
        if (status != ONNXSIZE_OK)
            ons_error_prefix(&c->problem, "the file of an " ONS_CONTEXT_OP " node: ");
        else if (!opened.source.size)
            status = ONS_FAIL(&c->problem, ONNXSIZE_ERROR_TRUNCATED,
                              "%s is empty; was the download cut short?", ONS_PATH(file->location));
        status = check_opened(c, number, &opened, status);
        ons_data_file_close(&opened);
        return status;
    }
    if (!state->opened || state->failed)
        return ONNXSIZE_OK;
    if (state->size < file->bytes)
        ONS_TRY(PROBLEM(c, FATAL | REPAIRED,
                        "%s ends at %s bytes but its prepacked weights need %s",
                        ONS_PATH(file->location), ONS_COUNT(state->size), ONS_COUNT(file->bytes)));
    if (c->target == ONNXSIZE_TARGET_WEB && state->size > ONS_WEB_BYTES)
        return PROBLEM(c, FATAL | REPAIRED, "%s has %s bytes, and a browser's buffer holds %s",
                       ONS_PATH(file->location), ONS_COUNT(state->size), ONS_COUNT(ONS_WEB_BYTES));
    return ONNXSIZE_OK;
}

/* Whether a location is `model` and "_data", or that, "_" and a number from 1 to below `count`. */
static bool is_web_name(const char *location, ons_text model, uint64_t count)
{
    if (strncmp(location, model.data, model.size) != 0 ||
        strncmp(location + model.size, "_data", strlen("_data")) != 0)
        return false;
    const char *rest = location + model.size + strlen("_data");
    return !*rest ||
           (*rest == '_' && rest[1] != '0' && ons_parse_decimal(ons_text_of(rest + 1)) < count);
}

/* The model's file name. For a source that does not tell it, what its first data file implies. */
static ons_text web_model_name(const ons_index *index)
{
    const char *name = index->source.name;
    const bool named = index->source.path && name;
    name = named ? name : index->files.items[0].location;
    for (const char *slash = NULL; (slash = strpbrk(name, "/\\"));)
        name = slash + 1;
    const char *end = named ? NULL : strstr(name, ".onnx_data");
    return end ? (ons_text){name, (size_t)(end - name) + strlen(".onnx")} : ons_text_of(name);
}

/* onnxruntime-web takes any names, so what only transformers.js needs is a warning. */
static onnxsize_status check_web_names(checker *c)
{
    const ons_index *index = &c->model->index;
    size_t count = 0; /* data files come first in the list */
    while (count < index->files.count && index->files.items[count].kind == ONNXSIZE_FILE_DATA)
        count++;
    if (count > ONS_WEB_FILES)
        ONS_TRY(PROBLEM(c, WARNING | REPAIRED,
                        "there are %s data files, and transformers.js loads %d", ONS_COUNT(count),
                        ONS_WEB_FILES));
    for (size_t i = 0; i < count; i++) {
        const ons_text model = web_model_name(index);
        if (!is_web_name(index->files.items[i].location, model, count))
            return PROBLEM(c, WARNING | REPAIRED,
                           "transformers.js does not look for %s: it takes the model's file name "
                           "with _data, then _data_1, _data_2 and so on",
                           ONS_PATH(index->files.items[i].location));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_all(checker *c)
{
    const onnxsize_model *model = c->model;
    c->files = ons_allocate_zeroed(&model->heap, model->index.files.count, sizeof *c->files);
    if (!c->files)
        return ONS_NO_MEMORY(c->error);
    ONS_TRY(check_whole(c));
    for (size_t i = 0; i < model->tensors.count; i++)
        ONS_TRY(check_tensor(c, i));
    for (uint32_t i = 0; i < model->index.files.count; i++)
        ONS_TRY(check_file(c, i));
    return c->target == ONNXSIZE_TARGET_WEB ? check_web_names(c) : ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_check_for(const onnxsize_model *model, int32_t target,
                                         uint64_t limit, onnxsize_report_fn report, void *user,
                                         uint64_t *error_count, onnxsize_error *error)
{
    if (!model || !error_count)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_check_option((uint32_t)target <= ONNXSIZE_TARGET_BUFFERS, "target", error));
    checker c = {.model = model,
                 .target = target,
                 .limit = ons_target_limit(target, limit),
                 .report = report,
                 .user = user,
                 .error = error,
                 .cursor = ons_index_cursor(&model->index)};
    ons_tensor_reader_init(&c.reader, model);
    const onnxsize_status status = check_all(&c);
    *error_count = c.errors;
    ons_tensor_reader_free(&c.reader);
    ons_cursor_free(&c.cursor);
    ons_free(&model->heap, c.classes);
    ons_free(&model->heap, c.files);
    return status;
}

onnxsize_status onnxsize_model_check(const onnxsize_model *model, uint64_t limit,
                                     onnxsize_report_fn report, void *user, uint64_t *error_count,
                                     onnxsize_error *error)
{
    return onnxsize_model_check_for(model, ONNXSIZE_TARGET_DEFAULT, limit, report, user,
                                    error_count, error);
}
