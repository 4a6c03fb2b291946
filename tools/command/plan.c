/* onnxsize plan and onnxsize save: the same decision, shown or carried out. */
#include <string.h>

#include "job.h"

enum { USUAL_FILES = 12 }; /* a model with a file for each tensor would scroll all else away */
enum { REASON_COLUMNS = 15, PLACEMENT_COLUMNS = 8 }; /* the longest of their names */

static const char *const reason_texts[] = {
    [ONNXSIZE_REASON_SINGLE_FILE] = "the model is a single file",
    [ONNXSIZE_REASON_BELOW_THRESHOLD] = "smaller than the threshold",
    [ONNXSIZE_REASON_THRESHOLD] = "as large as the threshold, or larger",
    [ONNXSIZE_REASON_TO_FIT] = "small, but the model would not fit",
    [ONNXSIZE_REASON_LAST_RESORT] = "last resort: onnx.load will not load them",
    [ONNXSIZE_REASON_CALLER] = "as requested",
    [ONNXSIZE_REASON_KEPT_REFERENCE] = "references kept as they are",
    [ONNXSIZE_REASON_NOT_LOADED] = "onnx.load would not load them from a file",
    [ONNXSIZE_REASON_SHAPE_OPERAND] = "shape inference reads them",
    [ONNXSIZE_REASON_SMALL_INTEGERS] = "small integers, which shapes may depend on",
    [ONNXSIZE_REASON_SPARSE_INDICES] = "sparse indices, which runtimes need inline",
    [ONNXSIZE_REASON_ATTRIBUTE] = "attributes, which runtimes need inline",
    [ONNXSIZE_REASON_STRINGS] = "strings, which a data file cannot hold",
    [ONNXSIZE_REASON_EMPTY] = "empty",
    [ONNXSIZE_REASON_OPAQUE] = "of an unknown type or form",
    [ONNXSIZE_REASON_TOO_DEEP] = "nested too deep to take a reference",
    [ONNXSIZE_REASON_TINY] = "smaller than a reference would be",
    [ONNXSIZE_REASON_LIKE_OPERAND] = "ONNX Runtime may merge them with an operand"};

typedef struct placed {
    onnxsize_tensor tensor;
    onnxsize_placement at;
} placed;

typedef struct tally {
    uint64_t count;
    uint64_t bytes;
} tally;

static placed placed_at(const onnxsize_plan *plan, uint64_t index)
{
    placed one = {.tensor.struct_size = sizeof one.tensor, .at.struct_size = sizeof one.at};
    (void)onnxsize_plan_tensor(plan, index, &one.tensor, &one.at, NULL); /* the index is in range */
    return one;
}

static onnxsize_file output_at(const onnxsize_plan *plan, uint64_t index)
{
    onnxsize_file file = {.struct_size = sizeof file};
    (void)onnxsize_plan_output(plan, index, &file, NULL); /* likewise */
    return file;
}

/* ---- Results -------------------------------------------------------------------------------- */

static void print_json_plan(job *work, const onnxsize_plan *plan)
{
    printer *out = &work->out;
    uint64_t count = onnxsize_plan_output_count(plan);
    print(out, "{\n  \"files\": [");
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_file file = output_at(plan, i);
        print_json_item(out, i);
        print_json_file(out, &file);
    }
    print_json_list_end(out, count);

    count = onnxsize_plan_tensor_count(plan);
    print(out, ",\n  \"tensors\": [");
    for (uint64_t i = 0; i < count && !out->error; i++) {
        placed one = placed_at(plan, i);
        print_json_item(out, i);
        print_json_tensor(out, &one.tensor);
        print_json_member(out, "placement",
                          onnxsize_name(ONNXSIZE_NAMES_PLACEMENT, one.at.placement));
        print_json_member(out, "reason", onnxsize_name(ONNXSIZE_NAMES_REASON, one.at.reason));
        if (one.at.location) {
            print_json_member(out, "location", one.at.location);
            print_json_count(out, "offset", one.at.offset);
        }
        if (one.at.shares != ONNXSIZE_NONE)
            print_json_count(out, "shares", one.at.shares);
        print(out, "}");
    }
    print_json_list_end(out, count);
    print_json_warnings(work);
}

static void print_files(printer *out, const onnxsize_plan *plan, bool all)
{
    uint64_t count = onnxsize_plan_output_count(plan);
    uint64_t shown = all || count <= USUAL_FILES ? count : USUAL_FILES - 1;
    uint64_t rest = 0;
    int columns = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t bytes = output_at(plan, i).bytes;
        int width = (int)strlen(count_phrase(bytes).text);
        columns = width > columns ? width : columns;
        rest += i < shown ? 0 : bytes;
    }
    print_styled(out, BOLD, "\nFiles\n");
    for (uint64_t i = 0; i < shown; i++) {
        onnxsize_file file = output_at(plan, i);
        print_format(out, "  %*s  %*s B  ", SIZE_COLUMNS, size_phrase(file.bytes).text, columns,
                     count_phrase(file.bytes).text);
        print_text(out, file.name);
        print(out, "\n");
    }
    if (shown < count)
        print_format(out, "  %*s  in %s more\n", SIZE_COLUMNS, size_phrase(rest).text,
                     count_phrase(count - shown).text);
}

/* A line for each placement and reason, with what moves first. */
static void print_reasons(printer *out, const onnxsize_plan *plan)
{
    tally tallies[ONNXSIZE_PLACEMENT_MEMORY + 1][LENGTH(reason_texts)] = {{{0}}};
    uint64_t count = onnxsize_plan_tensor_count(plan);
    for (uint64_t i = 0; i < count; i++) {
        placed one = placed_at(plan, i);
        if (one.at.placement >= LENGTH(tallies) || one.at.reason >= LENGTH(reason_texts))
            continue;
        tallies[one.at.placement][one.at.reason].count++;
        tallies[one.at.placement][one.at.reason].bytes += one.tensor.bytes;
    }
    int columns = (int)strlen(count_phrase(count).text);
    print_styled(out, BOLD, "\nTensors\n");
    for (int32_t placement = ONNXSIZE_PLACEMENT_MEMORY; placement >= 0; placement--)
        for (size_t reason = 0; reason < LENGTH(reason_texts); reason++) {
            const tally *sum = &tallies[placement][reason];
            if (sum->count)
                print_format(out, "  %*s  %*s %-*s  %s\n", SIZE_COLUMNS,
                             size_phrase(sum->bytes).text, columns, count_phrase(sum->count).text,
                             PLACEMENT_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_PLACEMENT, placement),
                             reason_texts[reason]);
        }
}

static void print_placements(printer *out, const onnxsize_plan *plan)
{
    uint64_t count = onnxsize_plan_tensor_count(plan);
    print(out, "\n");
    for (uint64_t i = 0; i < count && !out->error; i++) {
        placed one = placed_at(plan, i);
        print_format(out, "  %*s  %-*s  %-*s  ", SIZE_COLUMNS, size_phrase(one.tensor.bytes).text,
                     PLACEMENT_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_PLACEMENT, one.at.placement),
                     REASON_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_REASON, one.at.reason));
        print_tensor_name(out, &one.tensor);
        if (one.at.location) {
            print_style(out, DIM);
            print(out, one.at.shares == ONNXSIZE_NONE ? "  at " : "  shared, at ");
            print_number(out, one.at.offset);
            print(out, " of ");
            print_text(out, one.at.location);
            print_style(out, PLAIN);
        }
        print(out, "\n");
    }
}

static void print_result(job *work, printer *out, const onnxsize_plan *plan)
{
    const request *asked = &work->asked;
    if (asked->flags & WANTS_JSON) {
        print_json_plan(work, plan);
        return;
    }
    if (asked->verbosity == QUIET)
        return;
    onnxsize_file model = output_at(plan, 0);
    const char *name = asked->output ? asked->output : model.name;
    bool saved = asked->subcommand == SAVE;
    print_styled(out, saved ? GOOD : BOLD, saved ? "Saved " : "Would save ");
    print_text(out, is_pipe(name) ? "to standard output" : name);
    print_format(out, ": %s, %s to spare\n", size_phrase(model.bytes).text,
                 size_phrase(asked->plan.limit - model.bytes).text);
    print_files(out, plan, asked->verbosity == VERBOSE);
    if (!onnxsize_plan_tensor_count(plan))
        return;
    print_reasons(out, plan);
    if (asked->verbosity == VERBOSE)
        print_placements(out, plan);
}

/* ---- Running -------------------------------------------------------------------------------- */

static int32_t on_reading(void *user, uint64_t done, uint64_t total)
{
    progress_update(&((job *)user)->bar, "Reading", done, total);
    return system_interrupted();
}

static int32_t on_writing(void *user, uint64_t done, uint64_t total)
{
    progress_update(&((job *)user)->bar, "Saving", done, total);
    return system_interrupted();
}

static int32_t write_output(void *user, const void *bytes, size_t size)
{
    printer *out = &((job *)user)->out;
    out->error = system_write(out->file, bytes, size);
    return out->error;
}

static void connect_callbacks(job *work)
{
    request *asked = &work->asked;
    asked->plan.report = asked->write.report = job_warn;
    asked->plan.user = asked->write.user = work;
    asked->plan.progress = on_reading;
    asked->write.progress = on_writing;
    if (work->errors.display.terminal && asked->verbosity != QUIET)
        work->bar.out = &work->errors;
}

static bool make_plan(job *work, onnxsize_plan **plan)
{
    request *asked = &work->asked;
    const char *path = asked->output ? asked->output : asked->model;
    asked->plan.name = is_pipe(path) ? NULL : system_base_name(path);
    return job_open(work) && !onnxsize_plan_create(work->model, &asked->plan, plan, &work->error);
}

static bool save_to_files(job *work, onnxsize_plan **plan)
{
    const request *asked = &work->asked;
    /* If a save in place was killed, the input is not there until that save is finished. */
    if (onnxsize_recover(asked->output, NULL, &work->error) || !job_open(work))
        return false;
    /* Only now is there anything to clean up. */
    system_hold_interrupts(true);
    onnxsize_status status = onnxsize_model_save(work->model, asked->output, &asked->plan,
                                                 &asked->write, plan, &work->error);
    system_hold_interrupts(false);
    return !status;
}

static int finish(job *work, bool ok, printer *out, onnxsize_plan *plan)
{
    progress_erase(&work->bar);
    if (ok && out)
        print_result(work, out, plan);
    onnxsize_plan_free(plan);
    if (ok)
        return STATUS_DONE;
    if (work->out.error) /* main says what is wrong with standard output */
        return STATUS_FAILED;
    if (work->error.status == ONNXSIZE_ERROR_CANCELLED) {
        print(&work->errors, "Cancelled; nothing was saved or changed.\n");
        return STATUS_FAILED;
    }
    int status = job_fail(work);
    if (work->error.status == ONNXSIZE_ERROR_TOO_LARGE && is_pipe(work->asked.output))
        print(&work->errors, "A pipe carries a single file. For data files, give -o a path.\n");
    return status;
}

int run_plan(job *work)
{
    onnxsize_plan *plan = NULL;
    connect_callbacks(work);
    bool ok = make_plan(work, &plan);
    return finish(work, ok, &work->out, plan);
}

int run_save(job *work)
{
    const request *asked = &work->asked;
    onnxsize_plan *plan = NULL;
    connect_callbacks(work);
    if (!is_pipe(asked->output)) {
        bool ok = save_to_files(work, &plan);
        return finish(work, ok, &work->out, plan);
    }
    bool ok = make_plan(work, &plan) &&
              !onnxsize_plan_write(plan, 0, write_output, work, &asked->write, &work->error);
    return finish(work, ok, asked->verbosity == VERBOSE ? &work->errors : NULL, plan);
}
