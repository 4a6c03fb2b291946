/* Comparing the tensors of two models. Every pair is read, even if both name one range of one
 * file, since that file may have been replaced between the two being opened. */
#include "base/abi.h"
#include "index/tensor_scan.h"
#include "model/contents.h"
#include "model/origin.h"
#include "schema/iterator.h"

enum { A, B };

/* The kinds of key in `differ.known`. The kind is kept in the low KEY_BITS of a key's tag. */
enum { PATH, NAME, FILE_PATH, RANGE, KEY_BITS = 2 };

/* In `differ.next`: this tensor of A has found its partner in B. */
#define PAIRED (ONS_NONE - 1)

typedef struct differ {
    const onnxsize_model *models[2];
    onnxsize_difference_fn difference;
    void *user;
    onnxsize_error *error;
    ons_map known;
    uint32_t *next; /* by tensor of A: the next with its path and name, ONS_NONE or PAIRED */
    onnxsize_diff found;
    ons_contents contents; /* A's */
} differ;

static bool has_raw_form(const ons_tensor *tensor)
{
    return tensor->type != ONNXSIZE_TYPE_STRING && !ons_tensor_is_opaque(tensor);
}

/* Gives each distinct key a number. A key of two parts, such as a path and a name, has the number
 * of its first part as `under`. */
static onnxsize_status number_key(differ *d, uint64_t kind, uint64_t under, ons_text key,
                                  uint32_t *number)
{
    const ons_map_entry *entry =
        ons_map_add(&d->models[B]->heap, &d->known, under << KEY_BITS | kind, key);
    if (!entry)
        return ONS_NO_MEMORY(d->error);
    *number = (uint32_t)(entry - d->known.entries.items);
    return ONNXSIZE_OK;
}

/* The first tensor of A, with this one's path and name, that has no partner yet. */
static onnxsize_status first_of_name(differ *d, ons_content content, uint32_t **first)
{
    const char *path = content.model->index.scopes.items[content.tensor->scope].path;
    uint32_t number = 0;
    ONS_TRY(number_key(d, PATH, 0, ons_text_of(path), &number));
    ONS_TRY(number_key(d, NAME, number, ons_tensor_name(content.tensor), &number));
    *first = &d->known.entries.items[number].value;
    return ONNXSIZE_OK;
}

/* Checks a tensor, and numbers the range of a file that holds its raw bytes; ONS_NONE if there is
 * none. `side` is A or B. */
static onnxsize_status range_of(differ *d, int side, ons_content content, uint32_t *range)
{
    const ons_tensor *tensor = content.tensor;
    *range = ONS_NONE;
    if (!has_raw_form(tensor)) {
        if (tensor->flags & ONS_SPLIT)
            return ONS_FAIL(d->error, ONNXSIZE_ERROR_FORMAT,
                            "tensor %s comes in pieces, so its values cannot be compared; load and "
                            "save the model with onnx first",
                            ONS_NAME(ons_tensor_name(tensor)));
        return ons_tensor_has_data(content.model, tensor, d->error);
    }
    ONS_TRY(ons_tensor_has_raw_bytes(content.model, tensor, d->error));
    ons_origin origin;
    ons_origin_of(content.model, tensor, &origin);
    if (!tensor->bytes || !ons_origin_is_raw(&origin))
        return ONNXSIZE_OK;
    const onnxsize_source *source = origin.payload.source;
    if (origin.file != ONS_NONE) {
        ons_tensor_reader *reader = &d->contents.readers[side == A];
        ons_tensor_reader_turn(reader, content.model);
        ONS_TRY(ons_tensor_reader_open_file(reader, tensor, d->error));
        source = &reader->file.source;
    }
    if (!source || !source->path)
        return ONNXSIZE_OK;
    const uint64_t place[] = {origin.payload.offset, tensor->bytes};
    ONS_TRY(number_key(d, FILE_PATH, 0, ons_text_of(source->path), range));
    return number_key(d, RANGE, *range, (ons_text){(const char *)place, sizeof place}, range);
}

/* Moves to a tensor's next field that holds values. */
static bool next_values(ons_iterator *it)
{
    while (ons_next(it))
        if (ons_tensor_field_role(&it->field) == ONS_FIELD_DATA &&
            it->number < ONS_TENSOR_EXTERNAL &&
            (it->number == ONS_TENSOR_STRINGS || it->field.end > it->field.offset))
            return true;
    return false;
}

/* Compares, field by field, tensors that have no raw form. */
static onnxsize_status compare_fields(differ *d, const ons_content pair[2], ons_cursor cursors[2],
                                      bool *equal)
{
    ons_iterator its[2];
    for (int side = A; side <= B; side++) {
        const ons_frame frame = ons_index_frame(&pair[side].model->index, pair[side].tensor->frame);
        its[side] = ons_iterate(&cursors[side], ONS_TENSOR, frame.offset, frame.offset + frame.size,
                                d->error);
    }
    for (bool more = true; more && *equal;) {
        more = next_values(&its[A]);
        ONS_TRY(its[A].status);
        *equal = more == next_values(&its[B]);
        ONS_TRY(its[B].status);
        const ons_field *a = &its[A].field;
        const ons_field *b = &its[B].field;
        const uint64_t size = a->end - a->offset;
        *equal = *equal && (!more || (a->number == b->number && size == b->end - b->offset));
        ons_view views[2];
        for (uint64_t at = 0; more && *equal && at < size; at += views[B].size) {
            ONS_TRY(
                ons_cursor_view(&cursors[A], a->offset + at, 1, size - at, &views[A], d->error));
            ONS_TRY(
                ons_cursor_view(&cursors[B], b->offset + at, 1, size - at, &views[B], d->error));
            views[B].size = ons_clamp(ons_min(size - at, views[A].size), views[B].size);
            *equal = !memcmp(views[A].data, views[B].data, views[B].size);
        }
    }
    return ONNXSIZE_OK;
}

/* Sets `*difference`, to -1 if there is none. */
static onnxsize_status compare_pair(differ *d, const ons_content pair[2], int32_t *difference)
{
    const ons_tensor *a = pair[A].tensor;
    const ons_tensor *b = pair[B].tensor;
    *difference = ONNXSIZE_DIFFERENCE_TYPE;
    if (a->type != b->type)
        return ONNXSIZE_OK;
    *difference = ONNXSIZE_DIFFERENCE_SHAPE;
    if (a->rank != b->rank ||
        memcmp(ons_tensor_dims(a), ons_tensor_dims(b), a->rank * sizeof(int64_t)) != 0)
        return ONNXSIZE_OK;
    bool equal = a->bytes == b->bytes && has_raw_form(a) == has_raw_form(b);
    onnxsize_status status = ONNXSIZE_OK;
    if (equal && has_raw_form(a)) {
        status = ons_contents_compare(&d->contents, pair[B], pair[A], &equal);
    } else if (equal) {
        ons_cursor cursors[] = {ons_index_cursor(&pair[A].model->index),
                                ons_index_cursor(&pair[B].model->index)};
        status = compare_fields(d, pair, cursors, &equal);
        ons_cursor_free(&cursors[A]);
        ons_cursor_free(&cursors[B]);
    }
    *difference = equal ? -1 : ONNXSIZE_DIFFERENCE_BYTES;
    return status;
}

static onnxsize_status report(differ *d, int32_t difference, const ons_content pair[2])
{
    onnxsize_tensor described[2];
    d->found.difference_count++;
    if (!d->difference)
        return ONNXSIZE_OK;
    for (int side = A; side <= B; side++)
        if (pair[side].tensor)
            described[side] =
                ons_tensor_describe(pair[side].model, pair[side].tensor,
                                    (size_t)(pair[side].tensor - pair[side].model->tensors.items));
    return ons_callback(d->difference(d->user, difference, pair[A].tensor ? &described[A] : NULL,
                                      pair[B].tensor ? &described[B] : NULL),
                        "difference", d->error);
}

static onnxsize_status list_a(differ *d)
{
    const onnxsize_model *a = d->models[A];
    for (size_t i = a->tensors.count; i--;) {
        uint32_t *first = NULL;
        ONS_TRY(first_of_name(d, (ons_content){a, &a->tensors.items[i]}, &first));
        d->next[i] = *first;
        *first = (uint32_t)i;
    }
    for (size_t i = 0; i < a->tensors.count; i++) {
        const ons_content content = {a, &a->tensors.items[i]};
        uint32_t range = 0;
        ONS_TRY(range_of(d, A, content, &range));
        if (content.tensor->bytes && has_raw_form(content.tensor))
            ONS_TRY(ons_contents_add(&d->contents, content));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status compare_tensor(differ *d, const ons_tensor *tensor)
{
    ons_content pair[] = {{d->models[A], NULL}, {d->models[B], tensor}};
    const size_t known = d->known.entries.count;
    uint32_t range = ONS_NONE;
    uint32_t *first = NULL;
    ONS_TRY(range_of(d, B, pair[B], &range));
    ONS_TRY(first_of_name(d, pair[B], &first));
    int32_t difference = ONNXSIZE_DIFFERENCE_ONLY_B;
    if (*first != ONS_NONE) {
        const uint32_t partner = *first;
        pair[A].tensor = &d->models[A]->tensors.items[partner];
        *first = d->next[partner];
        d->next[partner] = PAIRED;
        ONS_TRY(compare_pair(d, pair, &difference));
    }
    /* Sharing saves nothing if A, or an earlier tensor of B, already uses this very range. */
    const bool own = has_raw_form(tensor) && (range == ONS_NONE || range >= known);
    ons_content equal = difference < 0 ? pair[A] : (ons_content){NULL, NULL};
    if (own && !equal.tensor && tensor->bytes)
        ONS_TRY(ons_contents_find(&d->contents, pair[B], false, &equal));
    d->found.shareable_bytes += own && equal.tensor ? tensor->bytes : 0;
    d->found.equal_count += difference < 0;
    ons_contents_pass(&d->contents, tensor);
    return difference < 0 ? ONNXSIZE_OK : report(d, difference, pair);
}

static onnxsize_status compare_all(differ *d)
{
    const onnxsize_model *a = d->models[A];
    const onnxsize_model *b = d->models[B];
    ONS_TRY(list_a(d));
    for (size_t i = 0; i < b->tensors.count; i++)
        ONS_TRY(compare_tensor(d, &b->tensors.items[i]));
    for (size_t i = 0; i < a->tensors.count; i++)
        if (d->next[i] != PAIRED)
            ONS_TRY(report(d, ONNXSIZE_DIFFERENCE_ONLY_A,
                           (const ons_content[]){{a, &a->tensors.items[i]}, {b, NULL}}));
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_model_diff(const onnxsize_model *a, const onnxsize_model *b,
                                    onnxsize_difference_fn difference,
                                    onnxsize_progress_fn progress, void *user, onnxsize_diff *diff,
                                    onnxsize_error *error)
{
    if (!a || !b || !diff)
        return ONS_NULL_ARGUMENT(error);
    differ d = {.models = {a, b}, .difference = difference, .user = user, .error = error};
    ONS_TRY(ONS_STRUCT_OUT(onnxsize_diff, diff, &d.found, error));
    d.next = ons_allocate(&b->heap, a->tensors.count, sizeof *d.next);
    ons_contents_init(&d.contents, b, progress, user, error);
    const onnxsize_status status = d.next ? compare_all(&d) : ONS_NO_MEMORY(error);
    ons_contents_free(&d.contents);
    ons_map_free(&b->heap, &d.known);
    ons_free(&b->heap, d.next);
    ONS_TRY(status);
    return ONS_STRUCT_OUT(onnxsize_diff, diff, &d.found, error);
}
