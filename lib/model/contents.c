/* Listed tensors are grouped on three levels, each more precise and more costly than the last: by
 * size, by a hash of three samples, and by a hash of every byte. A group's tensors move down a
 * level only when a search must tell them apart, so each tensor is sampled once and hashed once at
 * most. */
#include "model/contents.h"

enum { SAMPLE_BYTES = 512, SAMPLES = 3 };
enum { BY_SIZE, BY_SAMPLES, BY_HASH };

/* In place of a group's first tensor: its tensors are a level down. */
#define MOVED_DOWN (ONS_NONE - 1)

typedef struct ons_listed_content {
    ons_content content;
    uint32_t next; /* in its group, or ONS_NONE */
} listed_content;

void ons_contents_init(ons_contents *contents, const onnxsize_model *model,
                       onnxsize_progress_fn progress, void *user, onnxsize_error *error)
{
    *contents = (ons_contents){.model = model, .meter = {progress, user, 0, 0}, .error = error};
    ons_tensor_reader_init(&contents->readers[0], model);
    ons_tensor_reader_init(&contents->readers[1], model);
}

void ons_contents_free(ons_contents *contents)
{
    ons_tensor_reader_free(&contents->readers[0]);
    ons_tensor_reader_free(&contents->readers[1]);
    ons_free(&contents->model->heap, contents->listed.items);
    ons_map_free(&contents->model->heap, &contents->groups);
}

/* A hash only picks what to compare. It gives the same value however the bytes are cut, and on
 * every host, so that every plan of a model is the same. */
typedef struct hasher {
    uint64_t value;
    uint64_t word;
    unsigned bits; /* of `word` that are filled */
} hasher;

static void hash_bytes(hasher *h, ons_view view)
{
    const bool words = !ons_host_is_big_endian();
    for (size_t i = 0; i < view.size;) {
        if (words && !h->bits && view.size - i >= sizeof h->word) {
            uint64_t word = 0;
            memcpy(&word, view.data + i, sizeof word);
            h->value = ons_mix(h->value, word);
            i += sizeof word;
            continue;
        }
        h->word |= (uint64_t)view.data[i++] << h->bits;
        h->bits = (h->bits + 8) % 64;
        if (!h->bits) {
            h->value = ons_mix(h->value, h->word);
            h->word = 0;
        }
    }
}

/* The next bytes of a tensor: few enough to stay in the processor's cache, and for the caller to
 * cancel soon. */
static onnxsize_status next_bytes(ons_contents *c, int reader, ons_content content, uint64_t at,
                                  uint64_t end, ons_view *view)
{
    ons_tensor_reader_turn(&c->readers[reader], content.model);
    ONS_TRY(ons_tensor_reader_view(&c->readers[reader], content.tensor, at,
                                   ons_min(end - at, 256 * ONS_KIB), view, c->error));
    return ons_meter_tick(&c->meter, c->model, view->size, c->error);
}

onnxsize_status ons_contents_compare(ons_contents *contents, ons_content a, ons_content b,
                                     bool *equal)
{
    const uint64_t size = a.tensor->bytes;
    ons_view views[2] = {{NULL, 0}, {NULL, 0}};
    *equal = true;
    for (uint64_t at = 0; at < size && *equal; at += views[1].size) {
        ONS_TRY(next_bytes(contents, 0, a, at, size, &views[0]));
        ONS_TRY(next_bytes(contents, 1, b, at, at + views[0].size, &views[1]));
        *equal = !memcmp(views[0].data, views[1].data, views[1].size);
    }
    ons_tensor_reader_stop(&contents->readers[1]);
    return ONNXSIZE_OK;
}

/* Finds or makes a tensor's group at a level. The pointer is good until the next group is made. */
static onnxsize_status group_of(ons_contents *c, int reader, ons_content content, unsigned level,
                                ons_map_entry **group)
{
    const uint64_t bytes = content.tensor->bytes;
    const bool whole = level == BY_HASH || bytes <= (uint64_t)SAMPLES * SAMPLE_BYTES;
    const uint64_t size = whole ? bytes : SAMPLE_BYTES;
    hasher h = {0, 0, 0};
    for (unsigned i = 0; level != BY_SIZE && i < (whole ? 1 : SAMPLES); i++) {
        const uint64_t start = (bytes - size) * i / (SAMPLES - 1);
        ons_view view;
        for (uint64_t at = start; at < start + size; at += view.size) {
            ONS_TRY(next_bytes(c, reader, content, at, start + size, &view));
            hash_bytes(&h, view);
        }
    }
    h.value = ons_mix(h.value, h.word);
    *group = ons_map_add(&c->model->heap, &c->groups, bytes << 2 | level,
                         (ons_text){(const char *)&h.value, sizeof h.value});
    return *group ? ONNXSIZE_OK : ONS_NO_MEMORY(c->error);
}

static onnxsize_status join(ons_contents *c, ons_map_entry *group, ons_content content)
{
    if (c->listed.count >= MOVED_DOWN || !ONS_RESERVE(&c->model->heap, c->listed, 1))
        return ONS_NO_MEMORY(c->error);
    c->listed.items[c->listed.count] = (listed_content){content, group->value};
    group->value = (uint32_t)c->listed.count++;
    return ONNXSIZE_OK;
}

onnxsize_status ons_contents_add(ons_contents *contents, ons_content content)
{
    ons_map_entry *group = NULL;
    for (unsigned level = BY_SIZE; !group || group->value == MOVED_DOWN; level++)
        ONS_TRY(group_of(contents, 0, content, level, &group));
    return join(contents, group, content);
}

/* Moves a group's tensors to their groups at the next `level`, reading them in the order in which
 * they were listed. */
static onnxsize_status move_down(ons_contents *c, ons_map_entry *group, unsigned level)
{
    listed_content *listed = c->listed.items;
    uint32_t first = ONS_NONE;
    for (uint32_t at = group->value, next = 0; at < MOVED_DOWN; first = at, at = next) {
        next = listed[at].next;
        listed[at].next = first;
    }
    group->value = MOVED_DOWN;
    for (uint32_t at = first, next = 0; at != ONS_NONE; at = next) {
        next = listed[at].next;
        ONS_TRY(group_of(c, 1, listed[at].content, level, &group));
        listed[at].next = group->value;
        group->value = at;
    }
    ons_tensor_reader_stop(&c->readers[1]);
    return ONNXSIZE_OK;
}

/* Equal samples nearly always mean equal bytes, so the tensors are compared before they are hashed.
 * Only one tensor of a group is compared. If hashes collide an equal tensor may be missed, which is
 * harmless, and a model that is made to collide cannot make the search slow. */
onnxsize_status ons_contents_find(ons_contents *contents, ons_content content, bool add,
                                  ons_content *equal)
{
    *equal = (ons_content){NULL, NULL};
    for (unsigned level = BY_SIZE;; level++) {
        ons_map_entry *group = NULL;
        ONS_TRY(group_of(contents, 0, content, level, &group));
        if (group->value == MOVED_DOWN)
            continue;
        if (group->value == ONS_NONE)
            return add ? join(contents, group, content) : ONNXSIZE_OK;
        if (level != BY_SIZE) {
            const ons_content listed = contents->listed.items[group->value].content;
            bool same = false;
            ONS_TRY(ons_contents_compare(contents, content, listed, &same));
            if (same)
                *equal = listed;
            if (same || level == BY_HASH)
                return ONNXSIZE_OK;
        }
        ONS_TRY(move_down(contents, group, level + 1));
    }
}
