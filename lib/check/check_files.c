/* Data files as the tensors reach them, then side files, and the names that the web needs. */
#include "check/check_files.h"

#include "index/tensor_scan.h"
#include "rules/web.h"

onnxsize_status ons_file_checks_begin(ons_file_checks *checks, ons_checker *checker)
{
    const onnxsize_model *model = checker->model;
    checks->checker = checker;
    checks->containers = (ons_containers){.heap = &model->heap};
    ons_tensor_reader_init(&checks->reader, model);
    checks->files =
        ons_allocate_zeroed(&model->heap, model->index.files.count, sizeof *checks->files);
    return checks->files ? ONNXSIZE_OK : ONS_NO_MEMORY(checker->error);
}

void ons_file_checks_free(ons_file_checks *checks)
{
    ons_tensor_reader_free(&checks->reader);
    ons_containers_free(&checks->containers);
    ons_free(&checks->checker->model->heap, checks->files);
}

/* Reports the `status` of opening a file, and the first time, what readers make of its location. */
static onnxsize_status check_opened(ons_file_checks *checks, uint32_t number, ons_data_file *opened,
                                    onnxsize_status status)
{
    ons_checker *c = checks->checker;
    const ons_file *file = &c->model->index.files.items[number];
    ons_checked_file *state = &checks->files[number];
    state->failed = status != ONNXSIZE_OK;
    if (state->failed || state->opened)
        return ons_report_problem(c, status, ONS_FATAL);
    *state = (ons_checked_file){.size = opened->source.size, .opened = true};
    const bool data = file->kind == ONNXSIZE_FILE_DATA;
    /* Warnings about a location tell what onnx refuses, so they matter only for data files that
     * onnx will read. The exception is a missing folder, which ONNX Runtime refuses. */
    const bool warn =
        (data && c->target == ONNXSIZE_TARGET_DEFAULT) || opened->faults & ONS_FOUND_MISSING_FOLDER;
    int32_t severity = 0;
    for (const char *fault = NULL; (fault = ons_data_file_fault(opened, &severity));)
        if (severity == ONS_FATAL || warn)
            ONS_TRY(ONS_PROBLEM(c, severity | (data ? ONS_REPAIRED : 0), "%s %s",
                                ONS_PATH(file->location), fault));
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_data_file(ons_file_checks *checks, const ons_tensor *tensor)
{
    ons_checker *c = checks->checker;
    ons_checked_file *state = &checks->files[tensor->file];
    if (!state->failed && (!state->opened || tensor->offset + tensor->bytes > state->size))
        ONS_TRY(check_opened(checks, tensor->file, &checks->reader.file,
                             ons_tensor_reader_open_file(&checks->reader, tensor, &c->problem)));
    if (state->failed)
        return ONNXSIZE_OK;
    const onnxsize_status status =
        ons_containers_check(&checks->containers, c->model, tensor, &c->problem);
    state->failed = status != ONNXSIZE_OK;
    return ons_report_problem(c, status, ONS_FATAL);
}

static onnxsize_status check_side_file(ons_file_checks *checks, uint32_t number)
{
    ons_checker *c = checks->checker;
    ons_data_file opened;
    onnxsize_status status = ons_data_file_open(&opened, c->model, number, &c->problem);
    if (status != ONNXSIZE_OK)
        ons_error_prefix(&c->problem, "the file of an " ONS_CONTEXT_OP " node: ");
    else if (!opened.source.size)
        status = ONS_FAIL(&c->problem, ONNXSIZE_ERROR_TRUNCATED,
                          "%s is empty; was the download cut short?",
                          ONS_PATH(c->model->index.files.items[number].location));
    status = check_opened(checks, number, &opened, status);
    ons_data_file_close(&opened);
    return status;
}

static onnxsize_status check_data_size(ons_checker *c, const ons_file *file,
                                       const ons_checked_file *state)
{
    if (!state->opened || state->failed)
        return ONNXSIZE_OK;
    if (state->size < file->bytes)
        ONS_TRY(ONS_PROBLEM(
            c, ONS_FATAL | ONS_REPAIRED, "%s ends at %s bytes but its prepacked weights need %s",
            ONS_PATH(file->location), ONS_COUNT(state->size), ONS_COUNT(file->bytes)));
    if (c->target == ONNXSIZE_TARGET_WEB && state->size > ONS_WEB_BYTES)
        return ONS_PROBLEM(
            c, ONS_FATAL | ONS_REPAIRED, "%s has %s bytes, and a browser's buffer holds %s",
            ONS_PATH(file->location), ONS_COUNT(state->size), ONS_COUNT(ONS_WEB_BYTES));
    return ONNXSIZE_OK;
}

/* Whether a location is MODEL_data, or MODEL_data_N with N from 1 to `count` - 1. */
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
    const char *name = ons_source_file_name(&index->source);
    if (name)
        return ons_text_of(name);
    name = index->files.items[0].location;
    name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    const char *end = strstr(name, ".onnx_data");
    return end ? (ons_text){name, (size_t)(end - name) + strlen(".onnx")} : ons_text_of(name);
}

/* onnxruntime-web takes any names, so what only transformers.js needs is a warning. */
static onnxsize_status check_web_names(ons_checker *c)
{
    const ons_index *index = &c->model->index;
    size_t count = 0; /* data files come first in the list */
    while (count < index->files.count && index->files.items[count].kind == ONNXSIZE_FILE_DATA)
        count++;
    if (count > ONS_WEB_FILES)
        ONS_TRY(ONS_PROBLEM(c, ONS_WARNING | ONS_REPAIRED,
                            "there are %s data files, and transformers.js loads %d",
                            ONS_COUNT(count), ONS_WEB_FILES));
    for (size_t i = 0; i < count; i++) {
        const ons_text model = web_model_name(index);
        if (!is_web_name(index->files.items[i].location, model, count))
            return ONS_PROBLEM(
                c, ONS_WARNING | ONS_REPAIRED,
                "transformers.js does not look for %s: it takes the model's file name "
                "with _data, then _data_1, _data_2 and so on",
                ONS_PATH(index->files.items[i].location));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_check_other_files(ons_file_checks *checks)
{
    ons_checker *c = checks->checker;
    const ons_files *files = &c->model->index.files;
    for (uint32_t i = 0; i < files->count; i++)
        ONS_TRY(files->items[i].kind == ONNXSIZE_FILE_SIDE
                    ? check_side_file(checks, i)
                    : check_data_size(c, &files->items[i], &checks->files[i]));
    return c->target == ONNXSIZE_TARGET_WEB ? check_web_names(c) : ONNXSIZE_OK;
}
