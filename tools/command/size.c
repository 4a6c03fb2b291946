/* onnxsize size: does each model fit, by how much, and what holds its bytes. */
#include "describe.h"
#include "file_set.h"
#include "model_loop.h"
#include "size_text.h"
#include "subcommands.h"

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
                   {"missing_bytes", sizes->missing_bytes},
                   {"mappable_bytes", sizes->mappable_bytes}};
    print_format(out, "\"fits\": %s,\n  \"fits_inline\": %s", sizes->fits ? "true" : "false",
                 sizes->fits_inline ? "true" : "false");
    for (size_t i = 0; i < LENGTH(figures); i++) {
        print_format(out, ",\n  \"%s\": ", figures[i].name);
        print_number(out, figures[i].value);
    }
}

static void print_json_types(printer *out, const size_facts *found)
{
    print(out, ",\n  \"types\": [");
    for (size_t i = 0; i < found->type_count; i++) {
        print_json_item(out, i);
        print(out, "{\"type\": ");
        print_json(out, type_phrase(found->types[i].type).text);
        print_json_count(out, "count", found->types[i].count);
        print_json_count(out, "bytes", found->types[i].bytes);
        print(out, "}");
    }
    print_json_list_end(out, found->type_count);
}

static void print_json_files(printer *out, const input *in)
{
    print(out, ",\n  \"files\": [");
    for (size_t i = 0; i < in->file_count; i++) {
        print_json_item(out, i);
        print_json_file(out, &in->files[i].file);
        if (in->files[i].file.kind == ONNXSIZE_FILE_DATA)
            print_json_count(out, "used_bytes", in->files[i].used);
        print(out, "}");
    }
    print_json_list_end(out, in->file_count);
}

static void print_json_size(job *work, const size_facts *found)
{
    printer *out = &work->out;
    const onnxsize_model *model = found->in->model;
    json_begin(work);
    print_json_figures(out, &found->sizes);
    print_json_types(out, found);
    print_json_files(out, found->in);
    print(out, ",\n  \"tensors\": [");
    for (size_t i = 0; i < found->shown && !out->error; i++) {
        onnxsize_tensor tensor = tensor_at(model, found->tensors[i].index);
        print_json_item(out, i);
        print_json_tensor(out, &tensor);
        print_json_member(out, "storage", onnxsize_name(ONNXSIZE_NAMES_STORAGE, tensor.storage));
        if (tensor.location) {
            print_json_member(out, "location", tensor.location);
            print_json_count(out, "offset", tensor.offset);
        }
        const reading_node *reader = found->tensors[i].reader;
        if (reader) {
            print_json_member(out, "node", reader->name);
            print_json_member(out, "op_type", reader->op_type);
        }
        print(out, "}");
    }
    print_json_list_end(out, found->shown);

    uint64_t count = onnxsize_model_bulk_count(model);
    print(out, ",\n  \"bulk\": [");
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_bulk bulk = bulk_at(model, i);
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
    json_end(work);
}

/* `user` is the file_set of the models so far. */
static int size_model(job *work, input *in, bool opened, void *user)
{
    bool json = work->asked.flags & WANTS_JSON;
    bool several = work->asked.several;
    size_facts found = {0};
    bool ok =
        opened && find_size_facts(work, in, &found) && (!several || file_set_add(work, user, in));
    if (ok && json) {
        print_json_size(work, &found);
    } else if (ok) {
        print_size(work, &found);
        print(&work->out, several && work->asked.verbosity != QUIET ? "\n" : "");
    } else if (json && several) {
        json_begin(work);
        print(&work->out, "\"error\": ");
        print_json(&work->out, work->error.message);
        json_end(work);
    }
    size_facts_free(&found);
    return ok ? STATUS_DONE : job_fail(work);
}

static void print_total(job *work, file_set *set)
{
    printer *out = &work->out;
    file_set_merge(set);
    uint64_t bytes = 0;
    for (size_t i = 0; i < set->count; i++) /* missing files can claim more than 2^64 together */
        bytes +=
            set->items[i].bytes < UINT64_MAX - bytes ? set->items[i].bytes : UINT64_MAX - bytes;
    if (work->asked.flags & WANTS_JSON) {
        print(out, ",\n  \"file_count\": ");
        print_number(out, set->count);
        print_json_count(out, "file_bytes", bytes);
        print_json_warnings(work);
        json_end(work);
    } else if (work->asked.verbosity != QUIET && set->models > 1) {
        print_styled(out, BOLD, "Together");
        print_format(out, " the %s models take %s (%s B) in %s file%s, each counted once.\n",
                     count_phrase(set->models).text, size_phrase(bytes).text,
                     count_phrase(bytes).text, count_phrase(set->count).text, plural(set->count));
    }
}

int run_size(job *work)
{
    file_set set = {0};
    int status = report_each_model(work, size_model, &set);
    if (work->asked.several)
        print_total(work, &set);
    file_set_free(&set);
    return status;
}
