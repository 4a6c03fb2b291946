/* Measures a model, ranks its tensors, sums them by type, and finds the nodes that read them. */
#include "size_facts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "describe.h"

enum { USUAL_TOP = 10 }; /* with the other sections, they fill one screen */

onnxsize_bulk bulk_at(const onnxsize_model *model, uint64_t index)
{
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    (void)onnxsize_model_bulk(model, index, &bulk, NULL);
    return bulk;
}

/* ---- Tensors -------------------------------------------------------------------------------- */

static int largest_tensor_first(const void *left, const void *right)
{
    const listed_tensor *a = left;
    const listed_tensor *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->index < b->index ? -1 : a->index > b->index;
}

/* One warning for `count` tensors with the same fault, which names the first. */
static bool warn_of(job *work, const size_facts *found, uint64_t count, uint64_t first,
                    const char *fault)
{
    if (!count)
        return true;
    char message[sizeof work->error.message];
    phrase more = count_phrase(count - 1);
    (void)snprintf(message, sizeof message, "tensor \"%.200s\"%s%s%s: %s",
                   tensor_at(found->in->model, first).name, count > 1 ? " (and " : "",
                   count > 1 ? more.text : "", count > 1 ? " more)" : "", fault);
    return !job_warn(work, ONNXSIZE_SEVERITY_WARNING, message) || job_no_memory(work);
}

static bool add_to_types(size_facts *found, const onnxsize_tensor *tensor)
{
    if (!found->type_count || found->types[found->type_count - 1].type != tensor->type) {
        type_total *grown = array_grow(found->types, found->type_count, sizeof *grown);
        if (!grown)
            return false;
        found->types = grown;
        grown[found->type_count++] = (type_total){.type = tensor->type};
    }
    found->types[found->type_count - 1].count++;
    found->types[found->type_count - 1].bytes += tensor->bytes;
    return true;
}

/* The list has room for twice the tensors to be shown. Whenever it is full the smaller half goes,
 * and from then on a tensor that is no larger than all that are left is not even added. */
static void add_to_largest(size_facts *found, size_t *listed, bool *cut, listed_tensor tensor)
{
    if (!found->shown || (*cut && tensor.bytes <= found->tensors[found->shown - 1].bytes))
        return;
    found->tensors[(*listed)++] = tensor;
    if (*listed < 2 * found->shown)
        return;
    qsort(found->tensors, *listed, sizeof *found->tensors, largest_tensor_first);
    *listed = found->shown;
    *cut = true;
}

/* Fills `tensors`, and gives `types` an entry for each run of tensors of one type. */
static bool list_tensors(job *work, size_facts *found)
{
    enum { MISSING = ONNXSIZE_STORAGE_MISSING, UNCLEAR = ONNXSIZE_STORAGE_UNCLEAR };
    const request *asked = &work->asked;
    uint64_t counts[UNCLEAR + 1] = {0};
    uint64_t firsts[LENGTH(counts)] = {0};
    size_t listed = 0;
    bool cut = false;
    for (size_t i = 0; i < found->count; i++) {
        onnxsize_tensor tensor = tensor_at(found->in->model, i);
        add_to_largest(found, &listed, &cut, (listed_tensor){.bytes = tensor.bytes, .index = i});
        if ((size_t)tensor.storage < LENGTH(counts) && !counts[tensor.storage]++)
            firsts[tensor.storage] = i;
        bool raw =
            tensor.storage == ONNXSIZE_STORAGE_RAW || tensor.storage == ONNXSIZE_STORAGE_EXTERNAL;
        if (raw && tensor.bytes >= asked->plan.threshold)
            found->alignable_bytes += tensor.bytes;
        if (!add_to_types(found, &tensor))
            return job_no_memory(work);
    }
    if (!(asked->flags & WANTS_JSON) || asked->top != ONNXSIZE_NONE)
        qsort(found->tensors, listed, sizeof *found->tensors, largest_tensor_first);
    return warn_of(work, found, counts[MISSING], firsts[MISSING],
                   "it has a shape and no data; was the model exported without its weights?") &&
           warn_of(work, found, counts[UNCLEAR], firsts[UNCLEAR],
                   "it contradicts itself, so its size is unclear; `onnxsize check` says how");
}

static size_t count_shown(const request *asked, size_t count)
{
    bool json = asked->flags & WANTS_JSON;
    if (asked->verbosity == QUIET && !json)
        return 0;
    bool all = json || asked->verbosity == VERBOSE;
    uint64_t top = asked->top == ONNXSIZE_NONE && !all ? USUAL_TOP : asked->top;
    return top < count ? (size_t)top : count;
}

/* ---- Types ---------------------------------------------------------------------------------- */

static int by_type(const void *left, const void *right)
{
    const type_total *a = left;
    const type_total *b = right;
    return a->type < b->type ? -1 : a->type > b->type;
}

static int largest_type_first(const void *left, const void *right)
{
    const type_total *a = left;
    const type_total *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return by_type(a, b);
}

/* A file can give any number as a type, so the entries are sorted and merged, not indexed. */
static void merge_types(size_facts *found)
{
    qsort(found->types, found->type_count, sizeof *found->types, by_type);
    size_t count = 0;
    for (size_t i = 0; i < found->type_count; i++) {
        type_total next = found->types[i];
        if (count && found->types[count - 1].type == next.type) {
            found->types[count - 1].count += next.count;
            found->types[count - 1].bytes += next.bytes;
        } else {
            found->types[count++] = next;
        }
    }
    found->type_count = count;
    qsort(found->types, count, sizeof *found->types, largest_type_first);
}

/* ---- The nodes that read the tensors -------------------------------------------------------- */

/* Readers come in the order of the list, so `next` only moves forward. */
static int32_t keep_reader(void *user, uint64_t index, const char *node, const char *op_type)
{
    listed_tensor **next = user;
    while ((*next)->index != index)
        ++*next;
    size_t name_size = strlen(node) + 1;
    size_t type_size = strlen(op_type) + 1;
    reading_node *reader = malloc(sizeof *reader + name_size + type_size);
    if (!reader)
        return ENOMEM;
    memcpy(reader->name, node, name_size);
    reader->op_type = memcpy(reader->name + name_size, op_type, type_size);
    (*next)->reader = reader;
    return 0;
}

static bool find_readers(job *work, size_facts *found)
{
    if (!found->shown)
        return true;
    uint64_t *indices = calloc(found->shown, sizeof *indices);
    if (!indices)
        return job_no_memory(work);
    for (size_t i = 0; i < found->shown; i++)
        indices[i] = found->tensors[i].index;
    listed_tensor *next = found->tensors;
    onnxsize_status status = onnxsize_model_uses_of(found->in->model, indices, found->shown,
                                                    keep_reader, &next, &work->error);
    free(indices);
    /* The sizes hold without the nodes, so a node that cannot be read draws only a warning. */
    return !status || !job_warn(work, ONNXSIZE_SEVERITY_WARNING, work->error.message) ||
           job_no_memory(work);
}

bool find_size_facts(job *work, input *in, size_facts *found)
{
    const request *asked = &work->asked;
    onnxsize_sizes *sizes = &found->sizes;
    found->in = in;
    sizes->struct_size = sizeof *sizes;
    if (onnxsize_model_measure(in->model, asked->plan.limit, sizes, &work->error))
        return false;
    /* Varints can make a model smaller than its tensors. */
    found->whole =
        sizes->inline_bytes > sizes->tensor_bytes ? sizes->inline_bytes : sizes->tensor_bytes;
    /* The library holds more than this for each tensor, so the count fits a size_t. */
    found->count = (size_t)onnxsize_model_tensor_count(in->model);
    found->shown = count_shown(asked, found->count);
    found->tensors = calloc(2 * found->shown + 1, sizeof *found->tensors);
    if (!found->tensors)
        return job_no_memory(work);
    if (!list_tensors(work, found))
        return false;
    if (asked->verbosity == QUIET && !(asked->flags & WANTS_JSON))
        return true;
    if (found->type_count)
        merge_types(found);
    return input_list_files(work, in, false) && find_readers(work, found);
}

void size_facts_free(size_facts *found)
{
    for (size_t i = 0; found->tensors && i < found->shown; i++)
        free(found->tensors[i].reader);
    free(found->types);
    free(found->tensors);
}
