/* onnxsize check: will the model load? Whatever stops the check is itself one of the problems. */
#include "job.h"

typedef struct verdict {
    uint64_t errors;
    uint64_t warnings;
} verdict;

/* False for a file that the library refuses to name, which is among the problems. */
static bool needed_file(const job *work, uint64_t index, onnxsize_file *file)
{
    *file = (onnxsize_file){.struct_size = sizeof *file};
    return !onnxsize_model_file(work->model, index, file, NULL);
}

static uint64_t needed_count(const job *work)
{
    return work->model ? onnxsize_model_file_count(work->model) : 0;
}

static void print_json_check(job *work, verdict found)
{
    printer *out = &work->out;
    uint64_t count = 0;
    print_format(out, "{\n  \"ok\": %s,\n  \"problems\": [", found.errors ? "false" : "true");
    for (const note *problem = work->notes; problem; problem = problem->next) {
        print_json_item(out, count++);
        print(out, "{\"severity\": ");
        print_json(out, onnxsize_name(ONNXSIZE_NAMES_SEVERITY, problem->severity));
        print_json_member(out, "message", problem->text);
        print(out, "}");
    }
    print_json_list_end(out, count);

    count = 0;
    print(out, ",\n  \"files\": [");
    for (uint64_t i = 0; i < needed_count(work); i++) {
        onnxsize_file file;
        if (!needed_file(work, i, &file))
            continue;
        print_json_item(out, count++);
        print_json_file(out, &file);
    }
    print_json_list_end(out, count);
    print(out, "\n}\n");
}

static void print_inventory(job *work)
{
    printer *out = &work->out;
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(work->model) && !out->error; i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        if (onnxsize_model_tensor(work->model, i, &tensor, NULL))
            continue;
        print_format(out, "  %*s  %-*s  ", SIZE_COLUMNS, size_phrase(tensor.bytes).text,
                     STORAGE_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        print_tensor_name(out, &tensor);
        print(out, "\n");
    }
    for (uint64_t i = 0; i < needed_count(work); i++) {
        onnxsize_file file;
        if (!needed_file(work, i, &file))
            continue;
        print_format(out, "  %*s  %-*s  ", SIZE_COLUMNS, size_phrase(file.bytes).text,
                     STORAGE_COLUMNS, "file");
        print_text(out, file.name);
        print(out, "\n");
    }
}

static void print_check(job *work, verdict found)
{
    printer *out = &work->out;
    bool quiet = work->asked.verbosity == QUIET;
    if (work->model && work->asked.verbosity == VERBOSE)
        print_inventory(work);
    for (const note *problem = work->notes; problem; problem = problem->next)
        if (!quiet || problem->severity == ONNXSIZE_SEVERITY_ERROR)
            print_message(out, problem->severity, problem->text);
    if (quiet)
        return;
    print_text(out, job_model_name(work));
    print_styled(out, found.errors ? BAD : GOOD, found.errors ? " fails the check" : " is OK");
    uint64_t files = needed_count(work);
    if (found.errors)
        print_format(out, ": %s error%s", count_phrase(found.errors).text, plural(found.errors));
    else if (files)
        print_format(out, ": within the limit, with %s data file%s in place",
                     count_phrase(files).text, plural(files));
    else
        print(out, ": within the limit, and a single file");
    if (found.warnings)
        print_format(out, "; %s warning%s", count_phrase(found.warnings).text,
                     plural(found.warnings));
    print(out, "\n");
}

int run_check(job *work)
{
    uint64_t errors = 0;
    bool ran = job_open(work) && !onnxsize_model_check(work->model, work->asked.plan.limit,
                                                       job_note, work, &errors, &work->error);
    if (!ran && job_note(work, ONNXSIZE_SEVERITY_ERROR, work->error.message))
        return job_fail(work);
    verdict found = {0};
    for (const note *problem = work->notes; problem; problem = problem->next)
        ++*(problem->severity == ONNXSIZE_SEVERITY_ERROR ? &found.errors : &found.warnings);
    (work->asked.flags & WANTS_JSON ? print_json_check : print_check)(work, found);
    return found.errors ? STATUS_FAILED : STATUS_DONE;
}
