/* onnxsize check: the problems of each model, and a verdict that says what was checked. Whatever
 * stops the check is itself one of the problems. */
#include <stdio.h>

#include "describe.h"
#include "folders.h"
#include "model_loop.h"
#include "subcommands.h"

typedef struct verdict {
    uint64_t errors;
    uint64_t warnings;
    uint64_t data_files;
    uint64_t side_files;
} verdict;

/* ONNXSIZE_NONE if the file cannot be opened. */
static uint64_t unused_bytes(const needed_file *needed)
{
    if (needed->size == ONNXSIZE_NONE)
        return ONNXSIZE_NONE;
    return needed->size > needed->used ? needed->size - needed->used : 0;
}

static void print_json_check(job *work, const input *in, const verdict *found)
{
    printer *out = &work->out;
    uint64_t count = 0;
    json_begin(work);
    print_format(out, "\"ok\": %s,\n  \"problems\": [", found->errors ? "false" : "true");
    for (const kept_message *problem = work->messages; problem; problem = problem->next) {
        print_json_item(out, count++);
        print(out, "{\"severity\": ");
        print_json(out, onnxsize_name(ONNXSIZE_NAMES_SEVERITY, problem->severity));
        print_json_member(out, "message", problem->text);
        print(out, "}");
    }
    print_json_list_end(out, count);

    print(out, ",\n  \"files\": [");
    for (size_t i = 0; i < in->file_count; i++) {
        uint64_t unused = unused_bytes(&in->files[i]);
        print_json_item(out, i);
        print_json_file(out, &in->files[i].file);
        if (unused == ONNXSIZE_NONE)
            print_json_member(out, "unused_bytes", NULL);
        else
            print_json_count(out, "unused_bytes", unused);
        print(out, "}");
    }
    print_json_list_end(out, in->file_count);
    if (work->asked.target == ONNXSIZE_TARGET_WEB)
        print_json_web_count(out, found->data_files);
    json_end(work);
}

static void print_tensors(printer *out, const onnxsize_model *model)
{
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model) && !out->error; i++) {
        onnxsize_tensor tensor = tensor_at(model, i);
        print_format(out, "  %*s  %-*s  ", SIZE_COLUMNS, size_phrase(tensor.bytes).text,
                     STORAGE_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        print_tensor_name(out, &tensor);
        print(out, "\n");
    }
}

static void print_files(printer *out, const input *in, bool all)
{
    size_t shown = all || in->file_count <= USUAL_FILES ? in->file_count : USUAL_FILES - 1;
    uint64_t rest = 0;
    uint64_t rest_unused = 0;
    for (size_t i = 0; i < in->file_count; i++) {
        const needed_file *needed = &in->files[i];
        bool opened = needed->size != ONNXSIZE_NONE;
        uint64_t unused = opened ? unused_bytes(needed) : 0;
        if (i >= shown) {
            rest += opened ? needed->size : 0;
            rest_unused += unused;
            continue;
        }
        print_format(out, "  %*s  %-*s  ", SIZE_COLUMNS,
                     opened ? size_phrase(needed->size).text : "?", STORAGE_COLUMNS, "file");
        print_file_name(out, &needed->file);
        if (unused)
            print_format(out, ", of which this model does not use %s (%s)",
                         size_phrase(unused).text, share_phrase(unused, needed->size).text);
        else if (opened && needed->file.kind == ONNXSIZE_FILE_DATA)
            print(out, ", all of it used");
        print(out, "\n");
    }
    if (shown < in->file_count)
        print_format(out, "  %*s  in %s more, of which this model does not use %s\n", SIZE_COLUMNS,
                     size_phrase(rest).text, count_phrase(in->file_count - shown).text,
                     size_phrase(rest_unused).text);
}

static void print_count(printer *out, const char *before, uint64_t count, const char *noun)
{
    if (count)
        print_format(out, "%s%s %s%s", before, count_phrase(count).text, noun, plural(count));
}

static void print_verdict(printer *out, const input *in, const verdict *found)
{
    print_text(out, in->name);
    print_styled(out, found->errors ? BAD : GOOD, found->errors ? " fails the check" : " is OK");
    if (found->errors) {
        print_count(out, ": ", found->errors, "error");
    } else if (in->file_count) {
        print(out, ": within the limit, with");
        print_count(out, " ", found->data_files, "data file");
        print_count(out, found->data_files ? " and " : " ", found->side_files, "side file");
        print(out, in->data ? " found through --data, which other programs lack" : " in place");
    } else {
        print(out, ": within the limit, and a single file");
    }
    print_count(out, "; ", found->warnings, "warning");
    print(out, "\n");
}

static void print_check(job *work, const input *in, const verdict *found)
{
    printer *out = &work->out;
    int32_t level = work->asked.verbosity;
    for (const kept_message *problem = work->messages; problem; problem = problem->next)
        if (level != QUIET || problem->severity == ONNXSIZE_SEVERITY_ERROR)
            print_message(work, out, problem->severity, problem->text);
    if (level == QUIET)
        return;
    print_verdict(out, in, found);
    if (level == VERBOSE)
        print_tensors(out, in->model);
    print_files(out, in, level == VERBOSE);
    if (work->asked.target == ONNXSIZE_TARGET_WEB && !found->errors)
        print_web_count(out, found->data_files);
}

/* `user` is a count of the models that have passed. */
static int check_model(job *work, input *in, bool opened, void *user)
{
    const request *asked = &work->asked;
    uint64_t errors = 0;
    bool ran = opened && input_list_files(work, in, true) &&
               !onnxsize_model_check_for(in->model, asked->target, asked->plan.limit, job_keep,
                                         work, &errors, &work->error);
    if (!ran && job_keep(work, ONNXSIZE_SEVERITY_ERROR, work->error.message))
        return job_fail(work);
    verdict found = {0};
    for (const kept_message *problem = work->messages; problem; problem = problem->next)
        ++*(problem->severity == ONNXSIZE_SEVERITY_ERROR ? &found.errors : &found.warnings);
    for (size_t i = 0; i < in->file_count; i++)
        ++*(in->files[i].file.kind == ONNXSIZE_FILE_SIDE ? &found.side_files : &found.data_files);
    (asked->flags & WANTS_JSON ? print_json_check : print_check)(work, in, &found);
    *(size_t *)user += !found.errors;
    return found.errors ? STATUS_FAILED : STATUS_DONE;
}

static void print_scope(printer *out, int32_t target)
{
    static const char *const readers[] = {[ONNXSIZE_TARGET_DEFAULT] = "onnx and ONNX Runtime",
                                          [ONNXSIZE_TARGET_WEB] = "onnxruntime-web",
                                          [ONNXSIZE_TARGET_BUFFERS] = "ONNX Runtime with buffers"};
    print_format(out,
                 "Checked for %s: wire format, size, tensors and files.\n"
                 "Not checked: operators, how they connect, and the values of the weights.\n",
                 readers[target]);
}

static void print_summary(job *work, const folder_contents *found, size_t passed, bool ok)
{
    const request *asked = &work->asked;
    printer *out = &work->out;
    size_t count = asked->models.count;
    if (asked->flags & WANTS_JSON && asked->several) {
        print_format(out, ",\n  \"ok\": %s", ok ? "true" : "false");
        if (found->folder_count)
            print_json_unused_files(out, found);
        print_json_warnings(work);
        json_end(work);
    } else if (!(asked->flags & WANTS_JSON) && asked->verbosity != QUIET) {
        print_unused_files(out, found);
        if (asked->several && count)
            print_format(out, "\n%s of %s model%s passed.\n", count_phrase(passed).text,
                         count_phrase(count).text, plural(count));
        if (passed)
            print_scope(out, asked->target);
    }
}

/* A script that checks a folder must not pass because the models are somewhere else. */
static int fail_for_empty_folder(job *work, const char *folder)
{
    work->error.status = ONNXSIZE_ERROR_NOT_FOUND;
    (void)snprintf(
        work->error.message, sizeof work->error.message,
        "there is no model under the folder \"%.1900s\"; a model's name must contain .onnx",
        folder);
    return job_fail(work);
}

static int check_models(job *work, const folder_contents *found)
{
    size_t passed = 0;
    int status = report_each_model(work, check_model, &passed);
    if (found->empty)
        status = fail_for_empty_folder(work, found->empty);
    print_summary(work, found, passed, passed == work->asked.models.count && !found->empty);
    return status;
}

int run_check(job *work)
{
    folder_contents found = {0};
    int status = expand_folders(work, &found) ? check_models(work, &found) : job_fail(work);
    folder_contents_free(&found);
    return status;
}
