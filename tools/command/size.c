/* onnxsize size: does the model fit, by how much, and what holds its bytes. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { USUAL_TOP = 10, USUAL_BULK = 5 }; /* with the rest, they fill one screen */
enum { LABEL_COLUMNS = 22, BAR_COLUMNS = 24, TENSOR_BAR_COLUMNS = 10, MAX_TYPE_COLUMNS = 28 };
enum { BULK_SHARE = 100 }; /* bulk under a hundredth of the model file is not worth a line */

typedef struct ranked {
    uint64_t bytes;
    uint64_t index;
} ranked;

typedef struct survey {
    onnxsize_sizes sizes;
    uint64_t whole; /* what shares are taken of */
    ranked *tensors;
    size_t count;
    size_t shown;
} survey;

static onnxsize_tensor tensor_at(const job *work, uint64_t index)
{
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    (void)onnxsize_model_tensor(work->model, index, &tensor, NULL); /* the index is in range */
    return tensor;
}

static onnxsize_bulk bulk_at(const job *work, uint64_t index)
{
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    (void)onnxsize_model_bulk(work->model, index, &bulk, NULL); /* likewise */
    return bulk;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static int largest_first(const void *left, const void *right)
{
    const ranked *a = left;
    const ranked *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->index < b->index ? -1 : a->index > b->index;
}

/* Warns of the tensors in a storage that makes the figures less than the whole truth. */
static int warn_of(job *work, uint64_t count, uint64_t first, const char *fault)
{
    if (!count)
        return 0;
    char message[sizeof work->error.message];
    phrase more = count_phrase(count - 1);
    (void)snprintf(message, sizeof message, "tensor \"%.200s\"%s%s%s: %s",
                   tensor_at(work, first).name, count > 1 ? " (and " : "",
                   count > 1 ? more.text : "", count > 1 ? " more)" : "", fault);
    return job_warn(work, ONNXSIZE_SEVERITY_WARNING, message);
}

static bool list_tensors(job *work, survey *found)
{
    const request *asked = &work->asked;
    /* The library holds more than this for each tensor, so the count fits a size_t. */
    found->count = (size_t)onnxsize_model_tensor_count(work->model);
    found->tensors = calloc(found->count + 1, sizeof *found->tensors);
    if (!found->tensors)
        return job_set_error(work, ONNXSIZE_ERROR_MEMORY, "cannot list the tensors", ENOMEM);

    uint64_t counts[ONNXSIZE_STORAGE_UNCLEAR + 1] = {0};
    uint64_t firsts[LENGTH(counts)] = {0};
    for (size_t i = 0; i < found->count; i++) {
        onnxsize_tensor tensor = tensor_at(work, i);
        found->tensors[i] = (ranked){tensor.bytes, i};
        if ((size_t)tensor.storage < LENGTH(counts) && !counts[tensor.storage]++)
            firsts[tensor.storage] = i;
    }
    bool json = asked->flags & WANTS_JSON;
    bool all = json || asked->verbosity == VERBOSE;
    uint64_t top = asked->top == ONNXSIZE_NONE && !all ? USUAL_TOP : asked->top;
    found->shown = top < found->count ? (size_t)top : found->count;
    if (!json || asked->top != ONNXSIZE_NONE)
        qsort(found->tensors, found->count, sizeof *found->tensors, largest_first);

    int code = warn_of(work, counts[ONNXSIZE_STORAGE_MISSING], firsts[ONNXSIZE_STORAGE_MISSING],
                       "it has a shape and no data; was the model exported without its weights?");
    if (!code)
        code = warn_of(work, counts[ONNXSIZE_STORAGE_UNCLEAR], firsts[ONNXSIZE_STORAGE_UNCLEAR],
                       "it contradicts itself, so its size is unclear; "
                       "`onnxsize check` says how");
    return !code || job_set_error(work, ONNXSIZE_ERROR_MEMORY, "cannot keep a warning", code);
}

/* ---- JSON ----------------------------------------------------------------------------------- */

static void print_json_figures(printer *out, const onnxsize_sizes *sizes)
{
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {{"limit", sizes->limit},
                   {"model_bytes", sizes->model_bytes},
                   {"graph_bytes", sizes->graph_bytes},
                   {"inline_bytes", sizes->inline_bytes},
                   {"tensor_count", sizes->tensor_count},
                   {"tensor_bytes", sizes->tensor_bytes},
                   {"constant_bytes", sizes->constant_bytes},
                   {"initializer_bytes", sizes->initializer_bytes},
                   {"input_initializer_bytes", sizes->input_initializer_bytes},
                   {"other_tensor_bytes", sizes->other_tensor_bytes},
                   {"external_bytes", sizes->external_bytes},
                   {"missing_bytes", sizes->missing_bytes}};
    print_format(out, "{\n  \"fits\": %s,\n  \"fits_inline\": %s", sizes->fits ? "true" : "false",
                 sizes->fits_inline ? "true" : "false");
    for (size_t i = 0; i < LENGTH(figures); i++) {
        print_format(out, ",\n  \"%s\": ", figures[i].name);
        print_number(out, figures[i].value);
    }
}

static void print_json_size(job *work, const survey *found)
{
    printer *out = &work->out;
    print_json_figures(out, &found->sizes);
    print(out, ",\n  \"tensors\": [");
    for (size_t i = 0; i < found->shown && !out->error; i++) {
        onnxsize_tensor tensor = tensor_at(work, found->tensors[i].index);
        print_json_item(out, i);
        print_json_tensor(out, &tensor);
        print_json_member(out, "storage", onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        if (tensor.location) {
            print_json_member(out, "location", tensor.location);
            print_json_count(out, "offset", tensor.offset);
        }
        print(out, "}");
    }
    print_json_list_end(out, found->shown);

    uint64_t count = onnxsize_model_bulk_count(work->model);
    print(out, ",\n  \"bulk\": [");
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_bulk bulk = bulk_at(work, i);
        print_json_item(out, i);
        print(out, "{\"name\": ");
        print_json(out, bulk.name);
        print_json_count(out, "bytes", bulk.bytes);
        print_json_member(out, "path", bulk.path);
        print_json_member(out, "node", bulk.node);
        print_json_member(out, "op_type", bulk.op_type);
        print(out, "}");
    }
    print_json_list_end(out, count);
    print_json_warnings(work);
}

/* ---- Text ----------------------------------------------------------------------------------- */

static void print_margin(printer *out, uint64_t bytes, uint64_t limit)
{
    if (bytes <= limit)
        print_format(out, "%s to spare", size_phrase(limit - bytes).text);
    else
        print_format(out, "%s over the limit", size_phrase(bytes - limit).text);
}

static void print_verdict(job *work, const onnxsize_sizes *sizes)
{
    printer *out = &work->out;
    print_text(out, job_model_name(work));
    print(out, " ");
    print_styled(out, sizes->fits ? GOOD : BAD, sizes->fits ? "fits" : "does not fit");
    print_format(out, ": %s, ", size_phrase(sizes->model_bytes).text);
    print_margin(out, sizes->model_bytes, sizes->limit);
    print(out, "\n");
}

static void print_row(printer *out, const char *label, style look, uint64_t bytes, uint64_t whole)
{
    print_format(out, "  %-*s %*s  ", LABEL_COLUMNS, label, SIZE_COLUMNS, size_phrase(bytes).text);
    print_bar(out, look, bytes, whole, BAR_COLUMNS);
}

static void print_totals(printer *out, const onnxsize_sizes *sizes)
{
    uint64_t scale = larger(larger(sizes->model_bytes, sizes->inline_bytes), sizes->limit);
    const struct {
        const char *label;
        uint64_t bytes;
        style look;
        bool shown;
    } rows[] = {{"model file", sizes->model_bytes, sizes->fits ? GOOD : BAD, true},
                {"with all data inline", sizes->inline_bytes, sizes->fits_inline ? GOOD : CAUTION,
                 sizes->inline_bytes != sizes->model_bytes},
                {"limit", sizes->limit, DIM, true}};
    phrase widest = count_phrase(scale);
    print(out, "\n");
    for (size_t i = 0; i < LENGTH(rows); i++) {
        if (!rows[i].shown)
            continue;
        print_row(out, rows[i].label, rows[i].look, rows[i].bytes, scale);
        print_format(out, "  %*s B\n", (int)strlen(widest.text), count_phrase(rows[i].bytes).text);
    }
}

static void print_kinds(printer *out, const survey *found)
{
    const onnxsize_sizes *sizes = &found->sizes;
    const struct {
        const char *label;
        uint64_t bytes;
    } rows[] = {{"initializers", sizes->initializer_bytes},
                {"input initializers", sizes->input_initializer_bytes},
                {"Constant nodes", sizes->constant_bytes},
                {"other tensors", sizes->other_tensor_bytes},
                {"nodes and the rest", found->whole - sizes->tensor_bytes}};
    print_styled(out, BOLD, "\nWhere the bytes are\n");
    for (size_t i = 0; i < LENGTH(rows); i++) {
        if (!rows[i].bytes)
            continue;
        print_row(out, rows[i].label, ACCENT, rows[i].bytes, found->whole);
        print_format(out, "  %*s\n", SHARE_COLUMNS, share_phrase(rows[i].bytes, found->whole).text);
    }
    if (sizes->external_bytes)
        print_format(out, "  Of the tensors, %s is outside the model file.\n",
                     size_phrase(sizes->external_bytes).text);
    if (sizes->missing_bytes)
        print_format(out, "  Of the tensors, %s has no data.\n",
                     size_phrase(sizes->missing_bytes).text);
}

static void print_share(printer *out, uint64_t bytes, uint64_t largest, uint64_t whole)
{
    print_format(out, "  %*s  ", SIZE_COLUMNS, size_phrase(bytes).text);
    print_bar(out, ACCENT, bytes, largest, TENSOR_BAR_COLUMNS);
    print_format(out, "  %*s  ", SHARE_COLUMNS, share_phrase(bytes, whole).text);
}

static void print_tensors(job *work, const survey *found)
{
    printer *out = &work->out;
    int type_columns = 0;
    for (size_t i = 0; i < found->shown; i++) {
        onnxsize_tensor tensor = tensor_at(work, found->tensors[i].index);
        int width = print_type(NULL, &tensor);
        if (width > type_columns && width <= MAX_TYPE_COLUMNS)
            type_columns = width;
    }
    print_styled(out, BOLD, found->shown < found->count ? "\nLargest tensors\n" : "\nTensors\n");
    uint64_t rest = found->sizes.tensor_bytes;
    for (size_t i = 0; i < found->shown && !out->error; i++) {
        onnxsize_tensor tensor = tensor_at(work, found->tensors[i].index);
        print_share(out, tensor.bytes, found->tensors[0].bytes, found->whole);
        if (work->asked.verbosity == VERBOSE)
            print_format(out, "%-*s  %-*s  ", KIND_COLUMNS,
                         onnxsize_name(ONNXSIZE_NAMES_KIND, tensor.kind), STORAGE_COLUMNS,
                         onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        print_spaces(out, type_columns - print_type(out, &tensor));
        print(out, "  ");
        print_tensor_name(out, &tensor);
        print(out, "\n");
        rest -= tensor.bytes;
    }
    if (found->shown < found->count)
        print_format(out, "  %*s  %*s  %*s  in %s more\n", SIZE_COLUMNS, size_phrase(rest).text,
                     TENSOR_BAR_COLUMNS, "", SHARE_COLUMNS, share_phrase(rest, found->whole).text,
                     count_phrase(found->count - found->shown).text);
}

static void print_bulk(job *work, const survey *found)
{
    printer *out = &work->out;
    bool all = work->asked.verbosity == VERBOSE;
    uint64_t count = onnxsize_model_bulk_count(work->model);
    uint64_t room = found->sizes.fits ? found->sizes.model_bytes : found->sizes.limit;
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_bulk bulk = bulk_at(work, i);
        if (!all && (i == USUAL_BULK || bulk.bytes < room / BULK_SHARE))
            break;
        if (!i)
            print_styled(out, BOLD, "\nLargest parts that are not tensors, and cannot move\n");
        print_share(out, bulk.bytes, bulk_at(work, 0).bytes, found->whole);
        print_text(out, bulk.name);
        print(out, " of ");
        if (*bulk.op_type || *bulk.node) {
            print_text(out, bulk.op_type);
            print(out, " \"");
            print_text(out, bulk.node);
            print(out, "\" in ");
        }
        print_text(out, bulk.path);
        print(out, "\n");
    }
}

static void print_size(job *work, const survey *found)
{
    printer *out = &work->out;
    print_verdict(work, &found->sizes);
    if (work->asked.verbosity == QUIET)
        return;
    print_totals(out, &found->sizes);
    print_kinds(out, found);
    if (found->shown)
        print_tensors(work, found);
    print_bulk(work, found);
    if (!found->sizes.fits)
        print(out,
              "\n`onnxsize plan` shows what can move to a data file; `onnxsize save` moves it.\n");
}

int run_size(job *work)
{
    survey found = {.sizes.struct_size = sizeof found.sizes};
    bool ok =
        job_open(work) &&
        !onnxsize_model_measure(work->model, work->asked.plan.limit, &found.sizes, &work->error) &&
        list_tensors(work, &found);
    /* Varints can make a model smaller than its tensors. */
    found.whole = larger(found.sizes.inline_bytes, found.sizes.tensor_bytes);
    if (ok)
        (work->asked.flags & WANTS_JSON ? print_json_size : print_size)(work, &found);
    free(found.tensors);
    return ok ? STATUS_DONE : job_fail(work);
}
