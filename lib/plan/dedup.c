/* Finds tensors with the same bytes: those that share a range or a pointer, and with `dedup` those
 * whose contents prove equal. */
#include "plan/planner.h"

#include "model/tensor_reader.h"
#include "model/verify.h"

/* Tensors are first told apart by three samples, so most are never read in full. */
enum { SAMPLE_BYTES = 512, SAMPLES = 3 };

typedef struct finder {
    ons_planner *planner;
    ons_map seen; /* to the first tensor */
    ons_tensor_reader feeds[2];
    ons_meter meter;
} finder;

enum { BY_RANGE, BY_SAMPLES, BY_HASH };

#define HASHED (ONS_NONE - 1) /* under BY_SAMPLES: such tensors are listed under BY_HASH */

/* The entry for a tensor's size and some facts about it. NULL if memory runs out. */
static ons_map_entry *entry_for(finder *f, uint64_t by, uint64_t tag, const ons_tensor *tensor,
                                const void *facts, size_t size)
{
    ons_planner *p = f->planner;
    const uint64_t head[] = {by, tensor->bytes};
    p->key.count = 0;
    if (!ons_bytes_append(p->heap, &p->key, head, sizeof head) ||
        !ons_bytes_append(p->heap, &p->key, facts, size))
        return NULL;
    return ons_map_add(p->heap, &f->seen, tag, (ons_text){p->key.items, p->key.count});
}

/* Sets `*first` to the first tensor that gets its bytes from the very same place, in the same way.
 */
static onnxsize_status first_in_place(finder *f, const ons_tensor *tensor, uint32_t *first)
{
    const onnxsize_model *model = f->planner->model;
    uint64_t place = tensor->offset;
    uint64_t facts[5 + 2 * ONS_GATHER_RANK];
    size_t count = 0;
    const void *memory =
        tensor->storage >= ONNXSIZE_STORAGE_MEMORY ? ons_tensor_memory(model, tensor) : NULL;
    if (memory) {
        place = (uintptr_t)memory;
    } else if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL &&
               model->index.files.items[tensor->file].overlaps) {
        facts[count++] = tensor->file;
    } else if (tensor->storage == ONNXSIZE_STORAGE_BOUND) {
        ons_origin origin;
        ons_origin_of(model, tensor, &origin);
        const onnxsize_payload *payload = &origin.payload;
        if (origin.file != ONS_NONE)
            return ONNXSIZE_OK;
        const onnxsize_source *source = payload->source;
        /* Nothing says that a callback gives two tensors the same bytes. */
        if (payload->read || payload->acquire || payload->rank > ONS_GATHER_RANK)
            return ONNXSIZE_OK;
        place = (uintptr_t)(source ? source->data : payload->data) + payload->offset;
        facts[count++] = payload->flags;
        facts[count++] = (uint32_t)payload->type;
        facts[count++] = source ? (uintptr_t)source->read : 0;
        facts[count++] = source ? (uintptr_t)source->user : 0;
        facts[count++] = payload->strides != NULL;
        const bool shaped = payload->strides || payload->flags & ONNXSIZE_PAYLOAD_UNPACKED;
        for (size_t i = 0; shaped && i < payload->rank; i++) {
            facts[count++] = (uint64_t)payload->dims[i];
            facts[count++] = payload->strides ? (uint64_t)payload->strides[i] : 0;
        }
    } else {
        return ONNXSIZE_OK;
    }

    ons_map_entry *entry = entry_for(f, BY_RANGE, place, tensor, facts, count * sizeof *facts);
    if (!entry)
        return ONS_NO_MEMORY(f->planner->error);
    if (entry->value == ONS_NONE)
        entry->value = *first;
    *first = entry->value;
    return ONNXSIZE_OK;
}

/* A hash only picks what to compare. It gives the same value however the bytes are cut, and on
 * every host, so that every plan of a model finds the same twins. */
typedef struct hasher {
    uint64_t value;
    uint64_t word;
    unsigned bits; /* of `word` that are filled */
} hasher;

static void hash_word(hasher *h, uint64_t word)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    h->value = (h->value ^ word) * golden_ratio;
    h->value ^= h->value >> 32;
}

static void hash_bytes(hasher *h, ons_view view)
{
    const bool words = !ons_host_is_big_endian();
    for (size_t i = 0; i < view.size;) {
        if (words && !h->bits && view.size - i >= sizeof h->word) {
            uint64_t word = 0;
            memcpy(&word, view.data + i, sizeof word);
            hash_word(h, word);
            i += sizeof word;
            continue;
        }
        h->word |= (uint64_t)view.data[i++] << h->bits;
        h->bits = (h->bits + 8) % 64;
        if (!h->bits) {
            hash_word(h, h->word);
            h->word = 0;
        }
    }
}

/* The next bytes of a tensor, few enough that the caller can soon cancel. */
static onnxsize_status next_bytes(finder *f, int reader, const ons_tensor *tensor, uint64_t at,
                                  uint64_t end, ons_view *view)
{
    ons_planner *p = f->planner;
    ONS_TRY(ons_tensor_reader_view(&f->feeds[reader], tensor, at, ons_min(end - at, ONS_MIB), view,
                                   p->error));
    return ons_meter_tick(&f->meter, p->model, view->size, p->error);
}

static onnxsize_status hash_tensor(finder *f, const ons_tensor *tensor, int by,
                                   ons_map_entry **entry)
{
    const bool whole = by == BY_HASH || tensor->bytes <= (uint64_t)SAMPLES * SAMPLE_BYTES;
    const uint64_t size = whole ? tensor->bytes : SAMPLE_BYTES;
    hasher h = {0, 0, 0};
    for (unsigned i = 0; i < (whole ? 1 : SAMPLES); i++) {
        const uint64_t start = (tensor->bytes - size) * i / (SAMPLES - 1);
        ons_view view;
        for (uint64_t at = start; at < start + size; at += view.size) {
            ONS_TRY(next_bytes(f, 0, tensor, at, start + size, &view));
            hash_bytes(&h, view);
        }
    }
    hash_word(&h, h.word);
    *entry = entry_for(f, (uint64_t)by, h.value, tensor, NULL, 0);
    return *entry ? ONNXSIZE_OK : ONS_NO_MEMORY(f->planner->error);
}

static onnxsize_status compare(finder *f, const ons_tensor *a, const ons_tensor *b, bool *equal)
{
    ons_view views[2] = {{NULL, 0}, {NULL, 0}};
    *equal = true;
    for (uint64_t at = 0; at < a->bytes && *equal; at += views[1].size) {
        ONS_TRY(next_bytes(f, 0, a, at, a->bytes, &views[0]));
        ONS_TRY(next_bytes(f, 1, b, at, at + views[0].size, &views[1]));
        *equal = !memcmp(views[0].data, views[1].data, views[1].size);
    }
    ons_tensor_reader_stop(&f->feeds[1]);
    return ONNXSIZE_OK;
}

/* Sets `*first`, a tensor's index, to that of the first with equal contents. Tensors that collide
 * with a different one just stay apart, so that chosen contents cannot make this quadratic. */
static onnxsize_status first_equal(finder *f, uint32_t *first)
{
    const ons_tensor *tensors = f->planner->plan->tensors;
    const ons_tensor *tensor = &tensors[*first];
    ons_map_entry *entry = NULL;
    ONS_TRY(hash_tensor(f, tensor, BY_SAMPLES, &entry));
    const uint32_t earlier = entry->value;
    entry->value = earlier == ONS_NONE ? *first : HASHED;
    if (earlier == ONS_NONE)
        return ONNXSIZE_OK;
    if (earlier != HASHED) {
        ONS_TRY(hash_tensor(f, &tensors[earlier], BY_HASH, &entry));
        entry->value = earlier;
    }
    ONS_TRY(hash_tensor(f, tensor, BY_HASH, &entry));
    bool equal = false;
    if (entry->value == ONS_NONE)
        entry->value = *first;
    else
        ONS_TRY(compare(f, tensor, &tensors[entry->value], &equal));
    *first = equal ? entry->value : *first;
    return ONNXSIZE_OK;
}

static onnxsize_status pair_up(ons_planner *p, uint32_t index, uint32_t first)
{
    if (!p->twins) {
        p->twins = ons_allocate(p->heap, 2 * (uint64_t)p->plan->count, sizeof *p->twins);
        if (!p->twins)
            return ONS_NO_MEMORY(p->error);
        p->homes = p->twins + p->plan->count;
        for (uint32_t i = 0; i < p->plan->count; i++)
            p->twins[i] = i;
    }
    p->twins[index] = p->twins[first];
    return ONNXSIZE_OK;
}

static onnxsize_status find_all(finder *f, uint64_t least)
{
    ons_planner *p = f->planner;
    for (uint32_t i = 0; i < p->plan->count; f->meter.done += p->plan->tensors[i++].bytes) {
        const ons_tensor *tensor = &p->plan->tensors[i];
        const uint8_t rule = p->rules[i];
        const bool by_size =
            (rule == ONS_MAY_MOVE || rule == ONS_LAST_RESORT) && tensor->bytes >= least;
        if ((!by_size && rule != ONS_MOVES) || tensor->storage == ONNXSIZE_STORAGE_MISSING)
            continue;
        uint32_t first = i;
        if (!(p->options.flags & ONNXSIZE_PLAN_NO_SHARING))
            ONS_TRY(first_in_place(f, tensor, &first));
        if (first == i && p->options.flags & ONNXSIZE_PLAN_DEDUP)
            ONS_TRY(first_equal(f, &first));
        if (first != i)
            ONS_TRY(pair_up(p, i, first));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_find_twins(ons_planner *planner, uint64_t least)
{
    finder f = {.planner = planner,
                .meter = {.progress = planner->options.progress, .user = planner->options.user}};
    ons_tensor_reader_init(&f.feeds[0], planner->model);
    ons_tensor_reader_init(&f.feeds[1], planner->model);
    const onnxsize_status status = find_all(&f, least);
    ons_tensor_reader_free(&f.feeds[0]);
    ons_tensor_reader_free(&f.feeds[1]);
    ons_map_free(planner->heap, &f.seen);
    return status;
}
