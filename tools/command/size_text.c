/* The sections of the text that `size` prints for one model. */
#include "size_text.h"

#include <string.h>

#include "describe.h"

enum { USUAL_BULK = 5, USUAL_TYPES = 8 }; /* listed without -v */
enum { LABEL_COLUMNS = 22, BAR_COLUMNS = 24, TENSOR_BAR_COLUMNS = 10, MAX_TYPE_COLUMNS = 28 };
enum { BULK_SHARE = 100 }; /* bulk under a hundredth of the model file is not worth a line */

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void print_margin(printer *out, uint64_t bytes, uint64_t limit)
{
    if (bytes <= limit)
        print_format(out, "%s to spare", size_phrase(limit - bytes).text);
    else
        print_format(out, "%s over the limit", size_phrase(bytes - limit).text);
}

static void print_verdict(printer *out, const char *name, const onnxsize_sizes *sizes)
{
    print_text(out, name);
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

static void print_mappable(printer *out, const size_facts *found)
{
    const onnxsize_sizes *sizes = &found->sizes;
    if (sizes->mappable_bytes == sizes->tensor_bytes) {
        print(out, "  All of the tensors can be used in place.\n");
        return;
    }
    print_format(out, "  Of the tensors, %s (%s) lies raw and aligned, to be used in place.\n",
                 size_phrase(sizes->mappable_bytes).text,
                 share_phrase(sizes->mappable_bytes, sizes->tensor_bytes).text);
    if (sizes->mappable_bytes < found->alignable_bytes)
        print(out,
              "  `onnxsize save --align 64` aligns the other weights, even in a single file.\n");
}

static void print_kinds(printer *out, const size_facts *found)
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
    if (sizes->tensor_bytes > sizes->missing_bytes)
        print_mappable(out, found);
}

static void print_types(printer *out, const size_facts *found, bool all)
{
    size_t count = found->type_count;
    size_t shown = all || count <= USUAL_TYPES ? count : USUAL_TYPES - 1;
    uint64_t rest = found->sizes.tensor_bytes;
    print_styled(out, BOLD, "\nElement types\n");
    for (size_t i = 0; i < shown && !out->error; i++) {
        const type_total *total = &found->types[i];
        print_row(out, type_phrase(total->type).text, ACCENT, total->bytes, found->whole);
        print_format(out, "  %*s  %s tensor%s\n", SHARE_COLUMNS,
                     share_phrase(total->bytes, found->whole).text, count_phrase(total->count).text,
                     plural(total->count));
        rest -= total->bytes;
    }
    if (shown < count)
        print_format(out, "  %*s %*s  in %s more\n", LABEL_COLUMNS, "", SIZE_COLUMNS,
                     size_phrase(rest).text, count_phrase(count - shown).text);
}

static void print_files(printer *out, const input *in, bool all)
{
    size_t shown = all || in->file_count <= USUAL_FILES ? in->file_count : USUAL_FILES - 1;
    uint64_t rest = 0;
    print_styled(out, BOLD, "\nWhat it uses of other files, with a shared range counted once\n");
    for (size_t i = 0; i < in->file_count; i++) {
        const needed_file *needed = &in->files[i];
        if (i >= shown) {
            rest += needed->used;
            continue;
        }
        print_format(out, "  %*s  ", SIZE_COLUMNS,
                     needed->file.kind == ONNXSIZE_FILE_SIDE ? "all of"
                                                             : size_phrase(needed->used).text);
        print_file_name(out, &needed->file);
        print(out, "\n");
    }
    if (shown < in->file_count)
        print_format(out, "  %*s  in %s more\n", SIZE_COLUMNS, size_phrase(rest).text,
                     count_phrase(in->file_count - shown).text);
}

static void print_node(printer *out, const char *op_type, const char *name)
{
    print_text(out, op_type);
    print(out, " \"");
    print_text(out, name);
    print(out, "\"");
}

static void print_share(printer *out, uint64_t bytes, uint64_t largest, uint64_t whole)
{
    print_format(out, "  %*s  ", SIZE_COLUMNS, size_phrase(bytes).text);
    print_bar(out, ACCENT, bytes, largest, TENSOR_BAR_COLUMNS);
    print_format(out, "  %*s  ", SHARE_COLUMNS, share_phrase(bytes, whole).text);
}

static void print_tensors(job *work, const size_facts *found)
{
    printer *out = &work->out;
    int type_columns = 0;
    for (size_t i = 0; i < found->shown; i++) {
        onnxsize_tensor tensor = tensor_at(found->in->model, found->tensors[i].index);
        int width = print_type(NULL, &tensor);
        if (width > type_columns && width <= MAX_TYPE_COLUMNS)
            type_columns = width;
    }
    print_styled(out, BOLD, found->shown < found->count ? "\nLargest tensors\n" : "\nTensors\n");
    uint64_t rest = found->sizes.tensor_bytes;
    for (size_t i = 0; i < found->shown && !out->error; i++) {
        onnxsize_tensor tensor = tensor_at(found->in->model, found->tensors[i].index);
        print_share(out, tensor.bytes, found->tensors[0].bytes, found->whole);
        if (work->asked.verbosity == VERBOSE)
            print_format(out, "%-*s  %-*s  ", KIND_COLUMNS,
                         onnxsize_name(ONNXSIZE_NAMES_KIND, tensor.kind), STORAGE_COLUMNS,
                         onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        print_spaces(out, type_columns - print_type(out, &tensor));
        print(out, "  ");
        print_tensor_name(out, &tensor);
        const reading_node *reader = found->tensors[i].reader;
        if (reader) {
            print_styled(out, DIM, "  read by ");
            print_node(out, reader->op_type, reader->name);
        }
        print(out, "\n");
        rest -= tensor.bytes;
    }
    if (found->shown < found->count)
        print_format(out, "  %*s  %*s  %*s  in %s more\n", SIZE_COLUMNS, size_phrase(rest).text,
                     TENSOR_BAR_COLUMNS, "", SHARE_COLUMNS, share_phrase(rest, found->whole).text,
                     count_phrase(found->count - found->shown).text);
}

static void print_bulk(job *work, const size_facts *found)
{
    printer *out = &work->out;
    bool all = work->asked.verbosity == VERBOSE;
    uint64_t count = onnxsize_model_bulk_count(found->in->model);
    uint64_t room = found->sizes.fits ? found->sizes.model_bytes : found->sizes.limit;
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_bulk bulk = bulk_at(found->in->model, i);
        if (!all && (i == USUAL_BULK || bulk.bytes < room / BULK_SHARE))
            break;
        if (!i)
            print_styled(out, BOLD, "\nLargest parts that are not tensors, and cannot move\n");
        print_share(out, bulk.bytes, bulk_at(found->in->model, 0).bytes, found->whole);
        print_text(out, bulk.name);
        print(out, " of ");
        if (*bulk.op_type || *bulk.node) {
            print_node(out, bulk.op_type, bulk.node);
            print(out, " in ");
        }
        print_text(out, bulk.path);
        print(out, "\n");
    }
}

void print_size(job *work, const size_facts *found)
{
    printer *out = &work->out;
    print_verdict(out, found->in->name, &found->sizes);
    if (work->asked.verbosity == QUIET)
        return;
    print_totals(out, &found->sizes);
    print_kinds(out, found);
    if (found->type_count)
        print_types(out, found, work->asked.verbosity == VERBOSE);
    if (found->in->file_count)
        print_files(out, found->in, work->asked.verbosity == VERBOSE);
    if (found->shown)
        print_tensors(work, found);
    print_bulk(work, found);
    if (!found->sizes.fits)
        print(out,
              "\n`onnxsize plan` shows what can move to a data file; `onnxsize save` moves it.\n");
}
