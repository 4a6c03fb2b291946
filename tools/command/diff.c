/* onnxsize diff: do two models hold the same tensors, however they are stored? */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "array.h"
#include "describe.h"
#include "file_set.h"
#include "subcommands.h"

enum { USUAL_DIFFERENCES = 20 }; /* listed without -v */
enum { LABEL_COLUMNS = 11 };     /* the longest label */

typedef struct difference {
    uint64_t tensors[2]; /* its index in each model, or ONNXSIZE_NONE */
    int32_t kind;
} difference;

/* Differences are kept until the end, so that a failure prints no part of a result. */
typedef struct comparison {
    job *work;
    input models[2];
    onnxsize_diff totals;
    difference *differences;
    size_t count;
} comparison;

static int32_t keep_difference(void *user, int32_t kind, const onnxsize_tensor *a,
                               const onnxsize_tensor *b)
{
    comparison *c = user;
    difference *grown = array_grow(c->differences, c->count, sizeof *grown);
    if (!grown)
        return ENOMEM;
    c->differences = grown;
    c->differences[c->count++] =
        (difference){{a ? a->index : ONNXSIZE_NONE, b ? b->index : ONNXSIZE_NONE}, kind};
    return 0;
}

static int32_t on_comparing(void *user, uint64_t done, uint64_t total)
{
    progress_update(&((comparison *)user)->work->bar, "Comparing", done, total);
    return 0;
}

/* People delete an original once diff calls it the same. After --no-copy or --share that would
 * take the weights from the other model too. */
static bool warn_of_common_files(comparison *c)
{
    job *work = c->work;
    file_set set = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < LENGTH(c->models); i++)
        ok =
            input_list_files(work, &c->models[i], false) && file_set_add(work, &set, &c->models[i]);
    file_set_merge(&set);
    const char *first = NULL;
    uint64_t count = 0;
    for (size_t i = 0; i < set.count; i++)
        if (set.items[i].common && !count++)
            first = set.items[i].path;
    if (ok && first) {
        char message[2 * sizeof work->error.message];
        (void)snprintf(message, sizeof message,
                       "both models need \"%.3900s\"%s%s%s; deleting that breaks both", first,
                       count > 1 ? " and " : "", count > 1 ? count_phrase(count - 1).text : "",
                       count > 1 ? " more" : "");
        ok = !job_warn(work, ONNXSIZE_SEVERITY_WARNING, message) || job_no_memory(work);
    }
    file_set_free(&set);
    return ok;
}

static void print_json_diff(const comparison *c)
{
    printer *out = &c->work->out;
    print_format(out, "{\n  \"same\": %s,\n  \"nodes_compared\": false,\n  \"equal_count\": ",
                 c->count ? "false" : "true");
    print_number(out, c->totals.equal_count);
    print(out, ",\n  \"shareable_bytes\": ");
    print_number(out, c->totals.shareable_bytes);
    print(out, ",\n  \"differences\": [");
    for (size_t i = 0; i < c->count && !out->error; i++) {
        const difference *found = &c->differences[i];
        print_json_item(out, i);
        print(out, "{\"difference\": ");
        print_json(out, onnxsize_name(ONNXSIZE_NAMES_DIFFERENCE, found->kind));
        for (size_t side = 0; side < LENGTH(c->models); side++) {
            print(out, side ? ", \"b\": " : ", \"a\": ");
            if (found->tensors[side] == ONNXSIZE_NONE) {
                print(out, "null");
                continue;
            }
            onnxsize_tensor tensor = tensor_at(c->models[side].model, found->tensors[side]);
            print_json_tensor(out, &tensor);
            print(out, "}");
        }
        print(out, "}");
    }
    print_json_list_end(out, c->count);
    print_json_warnings(c->work);
    print(out, "\n}\n");
}

static const char *const labels[] = {[ONNXSIZE_DIFFERENCE_ONLY_A] = "only in A",
                                     [ONNXSIZE_DIFFERENCE_ONLY_B] = "only in B",
                                     [ONNXSIZE_DIFFERENCE_TYPE] = "other type",
                                     [ONNXSIZE_DIFFERENCE_SHAPE] = "other shape",
                                     [ONNXSIZE_DIFFERENCE_BYTES] = "other bytes"};

static void print_difference(const comparison *c, const difference *found)
{
    printer *out = &c->work->out;
    size_t side = found->kind == ONNXSIZE_DIFFERENCE_ONLY_B;
    onnxsize_tensor tensor = tensor_at(c->models[side].model, found->tensors[side]);
    print_format(out, "  %-*s  %*s  ", LABEL_COLUMNS, labels[found->kind], SIZE_COLUMNS,
                 size_phrase(tensor.bytes).text);
    print_tensor_name(out, &tensor);
    print(out, "  ");
    print_type(out, &tensor);
    if (found->kind == ONNXSIZE_DIFFERENCE_TYPE || found->kind == ONNXSIZE_DIFFERENCE_SHAPE) {
        tensor = tensor_at(c->models[1].model, found->tensors[1]);
        print(out, " in A, ");
        print_type(out, &tensor);
        print(out, " in B");
    }
    print(out, "\n");
}

static void print_diff(const comparison *c)
{
    printer *out = &c->work->out;
    print_text(out, c->models[0].name);
    print(out, c->count ? " (A) and " : " and ");
    print_text(out, c->models[1].name);
    print(out, c->count ? " (B) " : " ");
    print_styled(out, c->count ? BAD : GOOD, c->count ? "differ" : "hold the same tensors");
    print_format(out, ": %s equal", count_phrase(c->totals.equal_count).text);
    uint64_t counts[LENGTH(labels)] = {0};
    for (size_t i = 0; i < c->count; i++)
        counts[c->differences[i].kind]++;
    for (size_t kind = 0; kind < LENGTH(labels); kind++)
        if (counts[kind])
            print_format(out, ", %s %s%s", count_phrase(counts[kind]).text,
                         kind > ONNXSIZE_DIFFERENCE_ONLY_B ? "with " : "", labels[kind]);
    print(out, "\n");

    bool all = c->work->asked.verbosity == VERBOSE || c->count <= USUAL_DIFFERENCES;
    size_t shown = all ? c->count : USUAL_DIFFERENCES - 1;
    for (size_t i = 0; i < shown && !out->error; i++)
        print_difference(c, &c->differences[i]);
    if (!all)
        print_format(out, "  and %s more, which -v lists\n", count_phrase(c->count - shown).text);
    print_format(out, "Sharing equal bytes (save --share) would save %s.\n",
                 c->totals.shareable_bytes ? size_phrase(c->totals.shareable_bytes).text
                                           : "nothing");
    print(out, "Nodes are not compared, so equal tensors do not prove equal outputs.\n");
}

static bool open_both(comparison *c)
{
    for (size_t i = 0; i < LENGTH(c->models); i++)
        if (!input_open(c->work, i, &c->models[i])) {
            c->work->subject = c->models[i].name;
            return false;
        }
    return job_warn_of_unused_data(c->work);
}

int run_diff(job *work)
{
    comparison c = {.work = work, .totals.struct_size = sizeof c.totals};
    job_enable_progress(work);
    bool ok = open_both(&c) &&
              !onnxsize_model_diff(c.models[0].model, c.models[1].model, keep_difference,
                                   on_comparing, &c, &c.totals, &work->error) &&
              warn_of_common_files(&c);
    progress_erase(&work->bar);
    if (ok && work->asked.flags & WANTS_JSON)
        print_json_diff(&c);
    else if (ok && work->asked.verbosity != QUIET)
        print_diff(&c);
    free(c.differences);
    input_close(&c.models[0]);
    input_close(&c.models[1]);
    if (!ok)
        return job_fail(work);
    return c.count ? STATUS_FAILED : STATUS_DONE;
}
