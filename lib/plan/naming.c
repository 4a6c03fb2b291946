/* Making a name, asking the caller for one, and checking it against those that are taken. */
#include "plan/naming.h"

#include "index/location.h"
#include "plan/safetensors.h"

/* `taken` maps a name to the number of the data output that has it, or to one of these. */
#define THE_MODEL 0
#define NEEDED_FILE (ONS_NONE - 1)
#define A_FOLDER (ONS_NONE - 2)

enum { LONGEST_TENSOR_PART = 64 };

/* Whether the caller has left the data files' names to us. */
static bool names_are_ours(const ons_request *request)
{
    const onnxsize_plan_options *options = &request->options;
    return !options->location && !options->locate && options->target != ONNXSIZE_TARGET_WEB;
}

static bool append(ons_namer *n, ons_text text)
{
    return ons_bytes_append(n->request->heap, &n->name, text.data, text.size);
}

static bool append_number(ons_namer *n, const char *before, uint64_t number)
{
    char digits[ONS_MAX_DIGITS];
    return append(n, ons_text_of(before)) && append(n, ons_decimal(number, digits));
}

/* ".7-fc_weight". The index keeps names distinct, whatever is lost from the tensor's own. */
static bool append_tensor_part(ons_namer *n, size_t index)
{
    const ons_text name = ons_tensor_name(&n->request->tensors[index]);
    char part[LONGEST_TENSOR_PART] = "-";
    size_t size = 1;
    for (; size < sizeof part && size <= name.size; size++) {
        const char c = name.data[size - 1];
        const bool plain = (unsigned)((c | 0x20) - 'a') < 26 || (unsigned)(c - '0') < 10;
        part[size] = (char)(plain ? c : '_');
    }
    return append_number(n, ".", index) && append(n, (ons_text){part, size});
}

/* Ends `name` with `ending`, and a NUL that it does not count. */
static bool finish(ons_namer *n, const char *ending)
{
    if (!append(n, (ons_text){ending, strlen(ending) + 1}))
        return false;
    n->name.count--;
    return true;
}

static bool make_default_name(ons_namer *n, size_t tensor, uint64_t shard)
{
    const onnxsize_plan_options *options = &n->request->options;
    const ons_text stem =
        options->location ? ons_location_stem(options->location) : ons_text_of(options->name);
    n->name.count = 0;
    bool made = append(n, stem) && (!n->series || append_number(n, ".", n->series + 1));
    if (!options->location)
        made = made &&
               append(n, ons_text_of(options->target == ONNXSIZE_TARGET_WEB ? "_data" : ".data"));
    if (options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR)
        made = made && append_tensor_part(n, tensor);
    else if (shard)
        made = made && append_number(n, "_", shard);
    return made && finish(n, stem.data + stem.size);
}

/* NULL unless this layout keeps the names of a model that is saved back. */
static const ons_kept_names *kept_names(const ons_namer *n)
{
    const ons_folder_names *folder = n->request->destination.names;
    return folder && folder->kept->names.count && !n->gave_up_kept_names ? folder->kept : NULL;
}

/* Each old shard gets the next name when its first tensor comes. So the series has no gap, even if
 * a shard has lost all of its tensors. */
static bool make_kept_name(ons_namer *n, const ons_kept_names *kept, size_t tensor)
{
    n->named_shard = kept->shards[tensor];
    const uint32_t output = n->shard_outputs[n->named_shard];
    n->name.count = 0;
    return finish(n, kept->names.items[(output ? output : n->outputs.count) - 1]);
}

static onnxsize_status ask_for_name(ons_namer *n, size_t index, uint64_t shard)
{
    const ons_request *r = n->request;
    const onnxsize_tensor tensor = ons_tensor_describe(r->model, &r->tensors[index], index);
    const char *location = n->name.items;
    ONS_TRY(ons_callback(r->options.locate(r->options.user, &tensor, shard, &location), "locate",
                         r->error));
    /* The callback may answer with a pointer into `name`, so that buffer is set aside as `key`. */
    const ons_bytes offered = n->name;
    n->name = n->key;
    n->key = offered;
    n->name.count = 0;
    return finish(n, location ? location : "") ? ONNXSIZE_OK : ONS_NO_MEMORY(r->error);
}

static onnxsize_status refuse_name(const ons_namer *n, const char *why)
{
    return ONS_FAIL(n->request->error, ONNXSIZE_ERROR_REFUSED,
                    "a data file cannot be named %s, which %s; choose another %s",
                    ONS_NAME(((ons_text){n->name.items, n->name.count})), why,
                    ons_model_spell(n->request->model, "location"));
}

/* onnx takes '#' for data in memory, and Windows drops a dot or a space that ends a part. */
bool ons_name_is_usable(const char *name)
{
    const size_t size = strlen(name);
    bool usable = name[0] != '#';
    for (size_t i = 0, length = 0; usable && i < size; i += length) {
        const bool ends_part = name[i + 1] == '/' || !name[i + 1];
        length = ons_utf8_length((ons_text){name + i, size - i});
        usable = length && (uint8_t)name[i] >= ' ' && name[i] != '*' && name[i] != '\\' &&
                 !(ends_part && (name[i] == '.' || name[i] == ' '));
    }
    return usable;
}

static onnxsize_status check_name(ons_namer *n)
{
    const unsigned form = ons_location_normalize(n->name.items, &n->name.count);
    n->name.items[n->name.count] = '\0';
    if (form & ONS_LOCATION_ESCAPES)
        return refuse_name(n, "is outside the model's folder");
    if (form & ONS_LOCATION_INVALID || !ons_name_is_usable(n->name.items))
        return refuse_name(n, "is not a name that every reader can open");
    return ONNXSIZE_OK;
}

/* The entry in `taken` for a name, made if it is new. NULL if memory runs out. */
static ons_map_entry *entry_for(ons_namer *n, ons_text name)
{
    n->key.count = 0;
    if (!ons_bytes_append(n->request->heap, &n->key, name.data, name.size))
        return NULL;
    for (size_t i = 0; i < n->key.count; i++)
        n->key.items[i] = ons_lower(n->key.items[i]);
    return ons_map_add(n->request->heap, &n->taken, 0, (ons_text){n->key.items, n->key.count});
}

static bool take_name(ons_namer *n, const char *name, uint32_t value)
{
    ons_map_entry *entry = entry_for(n, ons_text_of(name));
    if (entry)
        entry->value = value;
    return entry;
}

static bool reserve_names(ons_namer *n)
{
    bool done = take_name(n, n->request->options.name, THE_MODEL);
    for (size_t i = 0; done && i < n->needed->count; i++)
        done = take_name(n, n->needed->items[i].name, NEEDED_FILE);
    return done;
}

/* Sets `*output` to what has `name` already, and notes the folders in it. */
static onnxsize_status look_up_name(ons_namer *n, uint32_t *output)
{
    for (size_t end = 1; end <= n->name.count; end++) {
        const bool folder = n->name.items[end] == '/';
        if (!folder && end < n->name.count)
            continue;
        ons_map_entry *entry = entry_for(n, (ons_text){n->name.items, end});
        if (!entry)
            return ONS_NO_MEMORY(n->request->error);
        if (entry->value != ONS_NONE && folder != (entry->value == A_FOLDER))
            return refuse_name(n, "needs one name for both a file and a folder");
        entry->value = folder ? A_FOLDER : entry->value;
        *output = entry->value;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_namer_name(ons_namer *namer, size_t tensor, uint64_t shard, uint32_t *output)
{
    const ons_request *r = namer->request;
    if (!namer->taken.entries.count && !reserve_names(namer))
        return ONS_NO_MEMORY(r->error);
    for (;; namer->series++) {
        const ons_kept_names *kept = kept_names(namer);
        if (!(kept ? make_kept_name(namer, kept, tensor) : make_default_name(namer, tensor, shard)))
            return ONS_NO_MEMORY(r->error);
        if (r->options.locate)
            ONS_TRY(ask_for_name(namer, tensor, shard));
        ONS_TRY(check_name(namer));
        ONS_TRY(look_up_name(namer, output));
        if (kept || !names_are_ours(r))
            break;
        bool free = *output != NEEDED_FILE;
        if (*output == ONS_NONE && namer->name_is_free)
            ONS_TRY(namer->name_is_free(namer->user, namer->name.items, &free, r->error));
        if (free)
            break;
    }
    if (*output == THE_MODEL)
        return refuse_name(namer, "is the model's own name");
    if (*output == NEEDED_FILE)
        return refuse_name(namer, "the new model goes on referring to");
    if (*output != ONS_NONE && strcmp(namer->outputs.items[*output].name, namer->name.items) != 0)
        return refuse_name(namer, "differs from another only in letter case");
    return ONNXSIZE_OK;
}

static onnxsize_status add_output(ons_namer *n, const char *name)
{
    name = ons_arena_copy(n->request->heap, &n->names, name, strlen(name));
    if (!name || !ONS_RESERVE(n->request->heap, n->outputs, 1))
        return ONS_NO_MEMORY(n->request->error);
    const bool safetensors = n->outputs.count && ons_is_safetensors_name(name);
    n->outputs.items[n->outputs.count++] = (ons_output){.name = name, .safetensors = safetensors};
    return ONNXSIZE_OK;
}

onnxsize_status ons_namer_add(ons_namer *namer, uint32_t *output)
{
    *output = (uint32_t)namer->outputs.count;
    if (kept_names(namer))
        namer->shard_outputs[namer->named_shard] = *output;
    if (!take_name(namer, namer->name.items, *output))
        return ONS_NO_MEMORY(namer->request->error);
    return add_output(namer, namer->name.items);
}

/* Begins with the data files that a writer has begun, as large as they are. */
static onnxsize_status add_earlier(ons_namer *n)
{
    const ons_outputs *earlier = &n->earlier->outputs;
    n->first_series = n->series = n->earlier->series;
    if (!reserve_names(n))
        return ONS_NO_MEMORY(n->request->error);
    for (size_t i = 1; i < earlier->count; i++) {
        uint32_t output = ONS_NONE;
        n->name.count = 0;
        if (!finish(n, earlier->items[i].name))
            return ONS_NO_MEMORY(n->request->error);
        ONS_TRY(look_up_name(n, &output));
        if (output != ONS_NONE)
            return refuse_name(n, "the new model goes on referring to");
        ONS_TRY(ons_namer_add(n, &output));
        n->outputs.items[output] = earlier->items[i];
    }
    return ONNXSIZE_OK;
}

static onnxsize_status forget_shards(ons_namer *n)
{
    const ons_request *r = n->request;
    const ons_kept_names *kept = kept_names(n);
    if (!kept)
        return ONNXSIZE_OK;
    ons_free(r->heap, n->shard_outputs);
    n->shard_outputs = ons_allocate_zeroed(r->heap, kept->names.count, sizeof *n->shard_outputs);
    return n->shard_outputs ? ONNXSIZE_OK : ONS_NO_MEMORY(r->error);
}

onnxsize_status ons_namer_restart(ons_namer *namer)
{
    namer->outputs.count = 0;
    namer->series = namer->first_series;
    ons_arena_free(namer->request->heap, &namer->names);
    ons_map_free(namer->request->heap, &namer->taken);
    ONS_TRY(forget_shards(namer));
    ONS_TRY(add_output(namer, namer->request->options.name));
    return namer->earlier ? add_earlier(namer) : ONNXSIZE_OK;
}

bool ons_namer_names_each_tensor(const ons_namer *namer)
{
    return namer->request->options.locate ||
           (kept_names(namer) && kept_names(namer)->names.count > 1);
}

/* Sets `name` to what a default name is in another series. */
static bool make_name_in_series(ons_namer *n, const char *name, uint64_t series)
{
    const ons_text stem = ons_text_of(n->request->options.name);
    n->name.count = 0;
    return append(n, stem) && (!series || append_number(n, ".", series + 1)) &&
           finish(n, strstr(name + stem.size, ".data"));
}

/* Whether the plan's data files could be saved under the names of a series. ONNXSIZE_NONE stands
 * for the names that they have. Their content is the same under any names. */
static onnxsize_status folder_can_hold(ons_namer *n, const onnxsize_plan *plan, uint64_t series,
                                       bool *free)
{
    const ons_request *r = n->request;
    const ons_folder_names *names = r->destination.names;
    *free = true;
    for (size_t i = 1; *free && i < plan->outputs.count; i++) {
        const char *name = plan->outputs.items[i].name;
        if (series != ONNXSIZE_NONE && !make_name_in_series(n, name, series))
            return ONS_NO_MEMORY(r->error);
        ONS_TRY(names->can_hold(names->user, plan, i,
                                series == ONNXSIZE_NONE ? name : n->name.items, free, r->error));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_namer_settle(ons_namer *namer, const onnxsize_plan *plan, bool *settled)
{
    const ons_request *r = namer->request;
    *settled = true;
    if (r->destination.names && names_are_ours(r))
        ONS_TRY(folder_can_hold(namer, plan, ONNXSIZE_NONE, settled));
    if (*settled)
        return ONNXSIZE_OK;
    if (kept_names(namer)) {
        namer->gave_up_kept_names = true;
        return ONNXSIZE_OK;
    }
    namer->first_series = namer->series;
    for (bool free = false; !free;)
        ONS_TRY(folder_can_hold(namer, plan, ++namer->first_series, &free));
    return ONNXSIZE_OK;
}

void ons_namer_free(ons_namer *namer)
{
    const onnxsize_allocator *heap = namer->request->heap;
    ons_free(heap, namer->outputs.items);
    ons_arena_free(heap, &namer->names);
    ons_map_free(heap, &namer->taken);
    ons_free(heap, namer->shard_outputs);
    ons_free(heap, namer->name.items);
    ons_free(heap, namer->key.items);
}
