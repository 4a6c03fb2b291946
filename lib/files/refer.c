/* Each source is examined once, to learn its name from the destination's folder, if it has one. */
#include "files/refer.h"

#include "disk/file.h"
#include "model/containers.h"
#include "model/contents.h"
#include "model/origin.h"
#include "plan/naming.h"
#include "plan/safetensors.h"

typedef struct named_source {
    const char *location; /* NULL if it cannot be referred to */
    uint64_t size;
    uint64_t stamp;
    ons_container container; /* of a bound file: a reference into a checkpoint must be a tensor's */
} named_source;

struct ons_referrer {
    const onnxsize_model *model;
    const onnxsize_plan_options *options;
    const char *folder;
    ONS_ARRAY(onnxsize_model *) others;
    ons_contents shared; /* the tensors of `others` that can be referred to */
    ons_map examined;    /* from a model and its data file, or a source's `user`, to `sources` */
    ONS_ARRAY(named_source) sources;
    ons_arena names;
    ons_path output;
};

static bool is_at(ons_referrer *r, const char *name, const ons_stat *file)
{
    ons_stat found;
    return name && !ons_sys_stat(ons_path_join(&r->output, r->folder, name), true, &found) &&
           ons_is_same_file(&found, file);
}

/* Whether this save writes over a file. A default name never does, since another would be chosen.
 */
static bool is_replaced(ons_referrer *r, const char *location, const ons_stat *file)
{
    const onnxsize_plan_options *options = r->options;
    if (is_at(r, options->name, file) || is_at(r, options->location, file))
        return true;
    const bool per_tensor = options->flags & ONNXSIZE_PLAN_FILE_PER_TENSOR;
    if (!options->location || !(per_tensor || options->shard_size))
        return false;
    const ons_text stem = ons_location_stem(options->location);
    return ons_begins_alike(location, stem) && location[stem.size] == (per_tensor ? '.' : '_') &&
           (unsigned)(location[stem.size + 1] - '0') < 10;
}

static onnxsize_status examine(ons_referrer *r, const onnxsize_source *source, named_source *named,
                               onnxsize_error *error)
{
    const ons_disk_file *file = ons_disk_of(source);
    ons_stat now;
    *named = (named_source){.size = source->size};
    if (!file || !file->real || !ons_path_is_under(file->real, r->folder) ||
        ons_sys_stat(file->real, false, &now) || !ons_is_same_file(&now, &file->stat) ||
        now.links > 1)
        return ONNXSIZE_OK;
    const char *location = file->real + strlen(r->folder);
    location += *location == '/';
    if (!ons_name_is_usable(location) || is_replaced(r, location, &now))
        return ONNXSIZE_OK;
    named->stamp = ons_stat_stamp(&file->stat);
    named->location = ons_arena_copy(&r->model->heap, &r->names, location, strlen(location));
    return named->location ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

static onnxsize_status examine_origin(ons_referrer *r, const ons_origin *origin,
                                      named_source *named, onnxsize_error *error)
{
    if (origin->file == ONS_NONE) {
        ONS_TRY(examine(r, origin->payload.source, named, error));
        return named->location && origin->tensor->storage == ONNXSIZE_STORAGE_BOUND
                   ? ons_container_read(&named->container, &r->model->heap, origin->payload.source,
                                        error)
                   : ONNXSIZE_OK;
    }
    ons_data_file opened;
    ONS_TRY(ons_data_file_open(&opened, origin->model, origin->file, error));
    const onnxsize_status status = examine(r, &opened.source, named, error);
    ons_data_file_close(&opened);
    return status;
}

/* Fills `referral` if the tensor's own raw bytes lie in a file that can be referred to, at any
 * alignment that was asked for. */
static onnxsize_status refer_to(ons_referrer *r, ons_content content, ons_referral *referral,
                                onnxsize_error *error)
{
    ons_origin origin;
    ons_origin_of(content.model, content.tensor, &origin);
    const onnxsize_payload *payload = &origin.payload;
    const uint64_t align = r->options->align;
    if (!payload->size || !ons_origin_is_raw(&origin) || payload->data ||
        (align && payload->offset % align))
        return ONNXSIZE_OK;
    const void *owner = payload->source ? payload->source->user : origin.model;
    const onnxsize_allocator *heap = &r->model->heap;
    ons_map_entry *entry = ons_map_add(heap, &r->examined, (uintptr_t)owner,
                                       (ons_text){(const char *)&origin.file, sizeof origin.file});
    if (!entry || !ONS_RESERVE(heap, r->sources, 1))
        return ONS_NO_MEMORY(error);
    if (entry->value == ONS_NONE) {
        named_source *added = &r->sources.items[r->sources.count];
        *added = (named_source){0};
        entry->value = (uint32_t)r->sources.count++;
        ONS_TRY(ons_about_tensor(examine_origin(r, &origin, added, error),
                                 ons_tensor_name(content.tensor), error));
    }
    /* A file that is too short is left for whatever reads it to complain of. */
    const named_source *named = &r->sources.items[entry->value];
    if (payload->offset + payload->size <= named->size &&
        ons_container_allows(&named->container, payload->offset, payload->size))
        *referral = (ons_referral){named->location, payload->offset, named->stamp};
    return ONNXSIZE_OK;
}

/* Another model's copy comes first: then the source's own files need not be kept. */
static onnxsize_status refer(void *user, const ons_tensor *tensor, ons_referral *referral,
                             onnxsize_error *error)
{
    ons_referrer *r = user;
    const ons_content own = {r->model, tensor};
    ons_content equal = {NULL, NULL};
    if (r->others.count && tensor->storage != ONNXSIZE_STORAGE_MISSING)
        ONS_TRY(ons_contents_find(&r->shared, own, false, &equal));
    ons_contents_pass(&r->shared, tensor);
    if (equal.tensor)
        return refer_to(r, equal, referral, error);
    return r->options->flags & ONNXSIZE_PLAN_NO_COPY ? refer_to(r, own, referral, error)
                                                     : ONNXSIZE_OK;
}

static onnxsize_status list_other(ons_referrer *r, const char *path, onnxsize_error *error)
{
    onnxsize_open_options options = r->model->index.options;
    options.flags = 0;
    options.root = ONNXSIZE_ROOT_MODEL;
    options.allocator = &r->model->heap;
    options.resolve = NULL;
    onnxsize_model **other = ONS_PUSH(&r->model->heap, r->others);
    if (!other)
        return ONS_NO_MEMORY(error);
    ONS_TRY(onnxsize_model_open_file(path, &options, other, error));
    for (size_t i = 0; i < (*other)->tensors.count; i++) {
        const ons_content content = {*other, &(*other)->tensors.items[i]};
        ons_referral referral = {NULL, 0, 0};
        ONS_TRY(refer_to(r, content, &referral, error));
        if (referral.location)
            ONS_TRY(ons_contents_add(&r->shared, content));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_referrer_create(const onnxsize_model *model,
                                    const onnxsize_plan_options *options, const char *folder,
                                    ons_destination *destination, ons_referrer **referrer,
                                    onnxsize_error *error)
{
    ons_referrer *r = *referrer = ons_allocate_zeroed(&model->heap, 1, sizeof *r);
    if (!r)
        return ONS_NO_MEMORY(error);
    r->model = model;
    r->options = options;
    r->folder = folder;
    ons_contents_init(&r->shared, model, options->progress, options->user, error);
    destination->refer = refer;
    destination->refer_user = r;
    for (const char *const *path = options->share; path && *path; path++) {
        const onnxsize_status status = list_other(r, *path, error);
        if (status != ONNXSIZE_OK) {
            ons_error_prefix(error, "cannot share with %s: ", ONS_PATH(*path));
            return status;
        }
    }
    return ONNXSIZE_OK;
}

void ons_referrer_free(ons_referrer *referrer)
{
    if (!referrer)
        return;
    const onnxsize_allocator *heap = &referrer->model->heap;
    ons_contents_free(&referrer->shared);
    for (size_t i = 0; i < referrer->others.count; i++)
        onnxsize_model_free(referrer->others.items[i]);
    ons_free(heap, (void *)referrer->others.items);
    ons_map_free(heap, &referrer->examined);
    for (size_t i = 0; i < referrer->sources.count; i++)
        ons_container_free(&referrer->sources.items[i].container, heap);
    ons_free(heap, referrer->sources.items);
    ons_arena_free(heap, &referrer->names);
    ons_free(heap, referrer);
}
