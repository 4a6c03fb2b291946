/* Prints a plan, as text or as JSON. */
#include "plan_report.h"

#include <string.h>

#include "describe.h"

enum { REASON_COLUMNS = 15, PLACEMENT_COLUMNS = 8 }; /* the longest of their names */
enum { REASONS = ONNXSIZE_REASON_REFERRED + 1 };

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

/* The files that a plan writes, or those that it only needs. */
typedef struct file_list {
    const onnxsize_plan *plan;
    uint64_t count;
    onnxsize_status (*get)(const onnxsize_plan *, uint64_t, onnxsize_file *, onnxsize_error *);
} file_list;

static file_list outputs_of(const onnxsize_plan *plan)
{
    return (file_list){plan, onnxsize_plan_output_count(plan), onnxsize_plan_output};
}

static file_list needs_of(const onnxsize_plan *plan)
{
    return (file_list){plan, onnxsize_plan_file_count(plan), onnxsize_plan_file};
}

static onnxsize_file file_at(file_list files, uint64_t index)
{
    onnxsize_file file = {.struct_size = sizeof file};
    (void)files.get(files.plan, index, &file, NULL); /* the index is in range */
    return file;
}

static uint64_t count_data_files(const onnxsize_plan *plan)
{
    const file_list lists[] = {outputs_of(plan), needs_of(plan)};
    uint64_t count = 0;
    for (size_t list = 0; list < LENGTH(lists); list++)
        for (uint64_t i = 0; i < lists[list].count; i++)
            count += file_at(lists[list], i).kind == ONNXSIZE_FILE_DATA;
    return count;
}

/* ---- JSON ----------------------------------------------------------------------------------- */

static void print_json_files(printer *out, file_list files)
{
    for (uint64_t i = 0; i < files.count; i++) {
        onnxsize_file file = file_at(files, i);
        print_json_item(out, i);
        print_json_file(out, &file);
        print(out, "}");
    }
    print_json_list_end(out, files.count);
}

void print_json_plan(job *work, const onnxsize_plan *plan)
{
    printer *out = &work->out;
    print(out, "{\n  \"files\": [");
    print_json_files(out, outputs_of(plan));
    print(out, ",\n  \"needs\": [");
    print_json_files(out, needs_of(plan));
    if (work->asked.target == ONNXSIZE_TARGET_WEB)
        print_json_web_count(out, count_data_files(plan));

    uint64_t count = onnxsize_plan_tensor_count(plan);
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
    print(out, "\n}\n");
}

/* ---- Text ----------------------------------------------------------------------------------- */

static void print_files(printer *out, const char *heading, file_list files, bool all)
{
    uint64_t shown = all || files.count <= USUAL_FILES ? files.count : USUAL_FILES - 1;
    uint64_t rest = 0;
    int columns = 0;
    for (uint64_t i = 0; i < files.count; i++) {
        uint64_t bytes = file_at(files, i).bytes;
        int width = (int)strlen(count_phrase(bytes).text);
        columns = width > columns ? width : columns;
        rest += i < shown ? 0 : bytes;
    }
    print_styled(out, BOLD, heading);
    for (uint64_t i = 0; i < shown; i++) {
        onnxsize_file file = file_at(files, i);
        if (file.kind == ONNXSIZE_FILE_SIDE && !file.bytes) /* the model does not state its size */
            print_format(out, "  %*s  %*s    ", SIZE_COLUMNS, "", columns, "");
        else
            print_format(out, "  %*s  %*s B  ", SIZE_COLUMNS, size_phrase(file.bytes).text, columns,
                         count_phrase(file.bytes).text);
        print_file_name(out, &file);
        print(out, "\n");
    }
    if (shown < files.count)
        print_format(out, "  %*s  in %s more\n", SIZE_COLUMNS, size_phrase(rest).text,
                     count_phrase(files.count - shown).text);
}

void print_needed_files(const request *asked, printer *out, const onnxsize_plan *plan)
{
    if (onnxsize_plan_file_count(plan))
        print_files(out,
                    "\nThe model also needs these files: do not delete, rename or change them\n",
                    needs_of(plan), asked->verbosity == VERBOSE);
}

/* A line for each placement and reason, with what moves first. */
static void print_reasons(printer *out, const onnxsize_plan *plan)
{
    tally tallies[ONNXSIZE_PLACEMENT_MEMORY + 1][REASONS] = {{{0}}};
    uint64_t count = onnxsize_plan_tensor_count(plan);
    for (uint64_t i = 0; i < count; i++) {
        placed one = placed_at(plan, i);
        if (one.at.placement >= LENGTH(tallies) || one.at.reason >= REASONS)
            continue;
        tallies[one.at.placement][one.at.reason].count++;
        tallies[one.at.placement][one.at.reason].bytes += one.tensor.bytes;
    }
    int columns = (int)strlen(count_phrase(count).text);
    print_styled(out, BOLD, "\nTensors, and why each is where it is\n");
    for (int32_t placement = ONNXSIZE_PLACEMENT_MEMORY; placement >= 0; placement--)
        for (int32_t reason = 0; reason < REASONS; reason++) {
            const tally *sum = &tallies[placement][reason];
            if (sum->count)
                print_format(out, "  %*s  %*s %-*s  %s\n", SIZE_COLUMNS,
                             size_phrase(sum->bytes).text, columns, count_phrase(sum->count).text,
                             PLACEMENT_COLUMNS, onnxsize_name(ONNXSIZE_NAMES_PLACEMENT, placement),
                             onnxsize_name(ONNXSIZE_NAMES_REASON_TEXT, reason));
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

void print_plan(const request *asked, printer *out, const onnxsize_plan *plan)
{
    onnxsize_file model = file_at(outputs_of(plan), 0);
    const char *name = asked->output ? asked->output : model.name;
    bool saved = asked->subcommand == SAVE;
    bool verbose = asked->verbosity == VERBOSE;
    print_styled(out, saved ? GOOD : BOLD, saved ? "Saved " : "Would save ");
    print_text(out, is_dash(name) ? "to standard output" : name);
    print_format(out, ": %s, %s to spare\n", size_phrase(model.bytes).text,
                 size_phrase(model.limit - model.bytes).text);
    if (!asked->output && asked->plan.flags & ONNXSIZE_PLAN_NO_COPY)
        print(out,
              "Without -o this is a save in place, which cannot refer to the old model file.\n");
    if (asked->target == ONNXSIZE_TARGET_WEB)
        print_web_count(out, count_data_files(plan));
    print_files(out, "\nFiles\n", outputs_of(plan), verbose);
    print_needed_files(asked, out, plan);
    if (!onnxsize_plan_tensor_count(plan))
        return;
    print_reasons(out, plan);
    if (verbose)
        print_placements(out, plan);
}
