/* The names of data files: inside the model's folder, fit for every file system, and distinct even
 * where letter case is ignored. */
#include "plan/planner.h"

#include "index/location.h"

/* In `files`, for names that are taken but are no data output. */
#define THE_MODEL 0
#define KEPT_FILE (ONS_NONE - 1)
#define A_FOLDER (ONS_NONE - 2)

enum { LONGEST_TENSOR_PART = 64 };

static bool append(ons_planner *p, ons_text text)
{
    return ons_bytes_append(p->heap, &p->name, text.data, text.size);
}

/* ".7-fc_weight". The index keeps names distinct, whatever is lost from the tensor's own. */
static bool append_tensor_part(ons_planner *p, size_t index)
{
    const ons_text name = ons_tensor_name(&p->plan->tensors[index]);
    char digits[ONS_MAX_DIGITS];
    char part[LONGEST_TENSOR_PART] = "-";
    size_t size = 1;
    for (; size < sizeof part && size <= name.size; size++) {
        const char c = name.data[size - 1];
        const bool plain = (unsigned)((c | 0x20) - 'a') < 26 || (unsigned)(c - '0') < 10;
        part[size] = (char)(plain ? c : '_');
    }
    return append(p, ons_text_of(".")) && append(p, ons_decimal(index, digits)) &&
           append(p, (ons_text){part, size});
}

/* Ends `name` with a NUL that it does not count. */
static bool terminate(ons_planner *p)
{
    if (!ONS_RESERVE(p->heap, p->name, 1))
        return false;
    p->name.items[p->name.count] = '\0';
    return true;
}

static bool make_default_name(ons_planner *p, size_t tensor, uint64_t shard)
{
    const onnxsize_plan_options *options = &p->options;
    char digits[ONS_MAX_DIGITS];
    p->name.count = 0;
    bool made = options->location
                    ? append(p, ons_text_of(options->location))
                    : append(p, ons_text_of(options->name)) && append(p, ons_text_of(".data"));
    if (options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR)
        made = made && append_tensor_part(p, tensor);
    else if (shard)
        made = made && append(p, ons_text_of("_")) && append(p, ons_decimal(shard, digits));
    return made && terminate(p);
}

static onnxsize_status ask_for_name(ons_planner *p, size_t index, uint64_t shard)
{
    const onnxsize_tensor tensor = ons_tensor_describe(p->model, &p->plan->tensors[index], index);
    const char *location = p->name.items;
    ONS_TRY(ons_callback(p->options.locate(p->options.user, &tensor, shard, &location), "locate",
                         p->error));
    /* The answer may point into the default, so it is copied to the other buffer. */
    const ons_bytes offered = p->name;
    p->name = p->key;
    p->key = offered;
    p->name.count = 0;
    return append(p, ons_text_of(location ? location : "")) && terminate(p)
               ? ONNXSIZE_OK
               : ONS_NO_MEMORY(p->error);
}

static onnxsize_status refuse_name(ons_planner *p, const char *why)
{
    return ONS_FAIL(p->error, ONNXSIZE_ERROR_REFUSED,
                    "a data file cannot be named %s, which %s; choose another location",
                    ONS_QUOTE(((ons_text){p->name.items, p->name.count})), why);
}

static onnxsize_status check_name(ons_planner *p)
{
    char *name = p->name.items;
    const uint8_t form = ons_location_normalize(name, &p->name.count);
    const size_t size = p->name.count;
    name[size] = '\0';
    if (form & ONS_LOCATION_ESCAPES)
        return refuse_name(p, "is outside the model's folder");
    /* onnx takes '#' for data in memory, and Windows drops a dot or a space that ends a part. */
    bool portable = !(form & ONS_LOCATION_INVALID) && name[0] != '#';
    for (size_t i = 0, length = 0; portable && i < size; i += length) {
        const bool ends_part = name[i + 1] == '/' || !name[i + 1];
        length = ons_utf8_length((ons_text){name + i, size - i});
        portable = length && (uint8_t)name[i] >= ' ' && name[i] != '*' &&
                   !(ends_part && (name[i] == '.' || name[i] == ' '));
    }
    return portable ? ONNXSIZE_OK : refuse_name(p, "is not a name that every reader can open");
}

/* The entry in `files` for a name, made if it is new. NULL if memory runs out. */
static ons_map_entry *file_entry(ons_planner *p, ons_text name)
{
    p->key.count = 0;
    if (!ons_bytes_append(p->heap, &p->key, name.data, name.size))
        return NULL;
    for (size_t i = 0; i < p->key.count; i++)
        if ((unsigned)(p->key.items[i] - 'A') < 26)
            p->key.items[i] |= 0x20;
    return ons_map_add(p->heap, &p->files, 0, (ons_text){p->key.items, p->key.count});
}

static bool take_name(ons_planner *p, const char *name, uint32_t value)
{
    ons_map_entry *entry = file_entry(p, ons_text_of(name));
    if (entry)
        entry->value = value;
    return entry;
}

static bool reserve_names(ons_planner *p)
{
    bool done = take_name(p, p->options.name, THE_MODEL);
    for (size_t i = 0; done && p->options.flags & ONNXSIZE_PLAN_KEEP_REFS && i < p->plan->count;
         i++) {
        const ons_tensor *tensor = &p->plan->tensors[i];
        if (p->rules[i] == ONS_KEEPS && tensor->storage == ONNXSIZE_STORAGE_EXTERNAL)
            done = take_name(p, p->model->index.files.items[tensor->file].location, KEPT_FILE);
    }
    return done;
}

onnxsize_status ons_name_file(ons_planner *p, size_t tensor, uint64_t shard, uint32_t *output)
{
    if ((!p->files.entries.count && !reserve_names(p)) || !make_default_name(p, tensor, shard))
        return ONS_NO_MEMORY(p->error);
    if (p->options.locate)
        ONS_TRY(ask_for_name(p, tensor, shard));
    ONS_TRY(check_name(p));
    ons_map_entry *entry = NULL;
    for (size_t end = 1; end <= p->name.count; end++) {
        const bool folder = p->name.items[end] == '/';
        if (!folder && end < p->name.count)
            continue;
        entry = file_entry(p, (ons_text){p->name.items, end});
        if (!entry)
            return ONS_NO_MEMORY(p->error);
        if (entry->value != ONS_NONE && folder != (entry->value == A_FOLDER))
            return refuse_name(p, "needs one name for both a file and a folder");
        entry->value = folder ? A_FOLDER : entry->value;
        *output = entry->value;
    }
    if (*output == THE_MODEL)
        return refuse_name(p, "is the model's own name");
    if (*output == KEPT_FILE)
        return refuse_name(p, "holds tensors that keep_refs leaves there");
    if (*output != ONS_NONE && strcmp(p->plan->outputs.items[*output].name, p->name.items) != 0)
        return refuse_name(p, "differs from another only in letter case");
    return ONNXSIZE_OK;
}

onnxsize_status ons_add_file(ons_planner *p, uint32_t *output)
{
    onnxsize_plan *plan = p->plan;
    const char *name = ons_arena_copy(p->heap, &plan->names, p->name.items, p->name.count);
    *output = (uint32_t)plan->outputs.count;
    if (!name || !ONS_RESERVE(p->heap, plan->outputs, 1) || !take_name(p, name, *output))
        return ONS_NO_MEMORY(p->error);
    plan->outputs.items[plan->outputs.count++] = (ons_output){.name = name};
    return ONNXSIZE_OK;
}
