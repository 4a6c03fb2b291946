/* Writing a detached weight's location, and reading it back from a tensor that may be edited. */
#include "detach/reference.h"

#include "index/tensor_scan.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

onnxsize_status ons_key_in(ons_text *ours, const char *theirs, onnxsize_error *error)
{
    *ours = ons_text_of(theirs ? theirs : "");
    if (ours->size <= ONS_LONGEST_KEY && strspn(ours->data, KEY_CHARACTERS) == ours->size)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "the key %s cannot be part of a location; give at most %d letters, digits, "
                    "'-' and '_'",
                    ONS_NAME(*ours), ONS_LONGEST_KEY);
}

void ons_detached_write(ons_detached_text *location, uint64_t index, ons_text key)
{
    char digits[ONS_MAX_DIGITS];
    const ons_text number = ons_decimal(index, digits);
    char *out = location->text;
    *out++ = '#';
    memcpy(out, number.data, number.size);
    out += number.size;
    *out++ = '-';
    memcpy(out, key.data, key.size);
    out[key.size] = '\0';
}

static void parse_location(ons_text location, ons_text key, ons_detached *reference)
{
    reference->detached = location.size && location.data[0] == '#';
    reference->weight = ONNXSIZE_NONE;
    if (!reference->detached || location.size < key.size + strlen("#0-"))
        return;
    const size_t dash = location.size - key.size - 1;
    if (location.data[dash] != '-' || memcmp(location.data + dash + 1, key.data, key.size) != 0)
        return;
    const uint64_t number = ons_parse_decimal((ons_text){location.data + 1, dash - 1});
    if (number != ONS_NOT_A_NUMBER)
        reference->weight = number;
}

/* Copies a field's content, up to the length of the longest location that we write. */
static onnxsize_status read_short(const ons_iterator *it, const ons_field *field,
                                  ons_detached_text *room, ons_text *text)
{
    *text = (ons_text){room->text, ons_clamp(field->value, sizeof room->text)};
    return ons_cursor_read(it->cursor, field->offset, room->text, text->size, it->error);
}

/* `it` is at an entry of external_data. As in onnx, the last location wins. */
static onnxsize_status read_entry(const ons_iterator *it, ons_text key, ons_detached *reference)
{
    ons_field fields[ONS_ENTRY_VALUE + 1];
    ons_detached_text room;
    ons_text text;
    ONS_TRY(ons_last_fields(it, fields, ONS_LENGTH(fields)));
    ONS_TRY(read_short(it, &fields[ONS_ENTRY_KEY], &room, &text));
    if (!ons_text_is(text, "location"))
        return ONNXSIZE_OK;
    ONS_TRY(read_short(it, &fields[ONS_ENTRY_VALUE], &room, &text));
    parse_location(text, key, reference);
    return ONNXSIZE_OK;
}

onnxsize_status ons_detached_read(const ons_index *index, size_t number, ons_text key,
                                  ons_cursor *cursor, ons_detached *reference,
                                  onnxsize_error *error)
{
    const ons_tensor *tensor = &index->tensors.items[number];
    *reference = (ons_detached){.weight = ONNXSIZE_NONE};
    if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL && !(tensor->flags & ONS_ALSO_RAW)) {
        parse_location(ons_text_of(index->files.items[tensor->file].location), key, reference);
        return ONNXSIZE_OK;
    }
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL && tensor->storage != ONNXSIZE_STORAGE_UNCLEAR)
        return ONNXSIZE_OK;

    /* A new type, shape or content contradicts the reference, and then the index lists no file. */
    ons_tensor_fields fields = {0};
    ons_iterator it = ons_frame_iterator(index, tensor->frame, cursor, error);
    while (ons_next(&it)) {
        ONS_TRY(ons_tensor_note(&fields, &it.field, it.number, error));
        if (it.number == ONS_TENSOR_RAW)
            reference->raw = it.field;
        else if (it.number == ONS_TENSOR_EXTERNAL)
            ONS_TRY(read_entry(&it, key, reference));
    }
    reference->typed = fields.typed_runs != 0;
    if (!fields.external)
        *reference = (ons_detached){.weight = ONNXSIZE_NONE};
    return it.status;
}
