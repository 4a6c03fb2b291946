/* From a TensorProto's fields to its record in the index. A tensor that contradicts itself gets a
 * defect and not an error, so that a check can list them all. */
#include "index/tensor_scan.h"

#include "index/plain.h"
#include "schema/iterator.h"
#include "schema/types.h"

/* In an entry no longer than this, each length is one byte. */
enum { SHORT_ENTRY = 127 };

/* The most digits, leading zeros included, that Python and so onnx will read as a number. */
enum { LONGEST_NUMBER = 4300 };

void ons_scan_init(ons_scan *scan, ons_index *index, ons_cursor *cursor, onnxsize_error *error)
{
    *scan =
        (ons_scan){.index = index,
                   .cursor = cursor,
                   .error = error,
                   .files = {.heap = index->heap, .arena = &index->arena, .files = &index->files}};
}

void ons_scan_free(ons_scan *scan)
{
    const onnxsize_allocator *heap = scan->index->heap;
    ons_free(heap, scan->dims.items);
    ons_free(heap, scan->name.items);
    ons_free(heap, scan->location.items);
    ons_free(heap, scan->text.items);
    ons_map_free(heap, &scan->files.known);
}

static onnxsize_status scan_dims(ons_scan *scan, const ons_field *field)
{
    for (uint64_t at = field->offset; at < field->end;) {
        uint64_t value = field->value;
        uint64_t length = field->end - at;
        if (field->wire == ONS_DELIMITED) {
            ons_view view;
            ONS_TRY(ons_cursor_view(scan->cursor, at, ONS_LONGEST_VARINT, 0, &view, scan->error));
            length = ons_varint_decode((ons_view){view.data, ons_clamp(length, view.size)}, &value);
            if (!length)
                return ons_malformed(at, ONS_BROKEN_VARINT, scan->error);
        }
        int64_t *dim = ONS_INDEX_PUSH(scan->index, scan->dims, scan->error);
        if (!dim)
            return ONNXSIZE_ERROR_MEMORY;
        *dim = (int64_t)value;
        at += length;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_scan_text(ons_scan *scan, const ons_field *field, uint64_t most, ons_text *text)
{
    ons_cursor *cursor = scan->cursor;
    const size_t size = ons_clamp(ons_min(field->value, most), SIZE_MAX);
    if (size &&
        (field->offset < cursor->start || field->offset - cursor->start + size > cursor->size)) {
        ons_view view;
        ONS_TRY(ons_cursor_view(cursor, field->offset, size, 0, &view, scan->error));
    }
    *text = (ons_text){size ? (const char *)cursor->window + (field->offset - cursor->start) : "",
                       size};
    return ONNXSIZE_OK;
}

/* Makes `*bytes` a copy of `text`. */
static onnxsize_status keep_text(ons_scan *scan, ons_bytes *bytes, ons_text text)
{
    bytes->count = 0;
    return ons_bytes_append(scan->index->heap, bytes, text.data, text.size)
               ? ONNXSIZE_OK
               : ONS_NO_MEMORY(scan->error);
}

onnxsize_status ons_scan_add_range(ons_scan *scan, uint64_t start, uint64_t end, uint32_t file)
{
    ons_file_range *added = ONS_INDEX_PUSH(scan->index, scan->index->other_ranges, scan->error);
    if (!added)
        return ONNXSIZE_ERROR_MEMORY;
    *added = (ons_file_range){start, end, file};
    return ONNXSIZE_OK;
}

uint64_t ons_parse_decimal(ons_text text)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        const unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || value > (ONS_NOT_A_NUMBER - 9) / 10)
            return ONS_NOT_A_NUMBER;
        value = value * 10 + digit;
    }
    return text.size ? value : ONS_NOT_A_NUMBER;
}

onnxsize_status ons_scan_key(ons_scan *scan, const ons_iterator *it, ons_text *key,
                             ons_field *value)
{
    /* Most entries are a short key and a short value, and nothing else. */
    ONS_TRY(ons_scan_text(scan, &it->field, SHORT_ENTRY, key));
    const uint8_t *bytes = (const uint8_t *)key->data;
    const size_t second = key->size > 1 ? 2U + bytes[1] : SHORT_ENTRY;
    if (second + 2 <= key->size && bytes[0] == (ONS_ENTRY_KEY << 3 | ONS_DELIMITED) &&
        bytes[second] == (ONS_ENTRY_VALUE << 3 | ONS_DELIMITED) && it->field.value == key->size &&
        second + 2 + bytes[second + 1] == key->size) {
        value->number = ONS_ENTRY_VALUE;
        value->offset = it->field.offset + second + 2;
        value->value = bytes[second + 1];
        *key = (ons_text){key->data + 2, ons_clamp(bytes[1], strlen(ONS_PREPACKED_KEY))};
        return ONNXSIZE_OK;
    }
    ons_field parts[ONS_ENTRY_VALUE + 1];
    ONS_TRY(ons_last_fields(it, parts, ONS_LENGTH(parts)));
    *value = parts[ONS_ENTRY_VALUE];
    return ons_scan_text(scan, &parts[ONS_ENTRY_KEY], strlen(ONS_PREPACKED_KEY), key);
}

static onnxsize_status scan_location(ons_scan *scan, const ons_field *value)
{
    const uint64_t most = scan->index->options.max_location;
    if (value->value > most)
        return ons_past_limit(scan->index, "bytes in a location", most, "max_location",
                              value->offset, scan->error);
    scan->fields.flags |= scan->has_location ? ONS_FAULTY_KEYS : 0;
    scan->has_location = true;
    ons_text text;
    ONS_TRY(ons_scan_text(scan, value, most, &text));
    /* Most tensors have the location of the one before, whose file is known. */
    if (text.size && text.size == scan->location.count &&
        !memcmp(text.data, scan->location.items, text.size))
        return ONNXSIZE_OK;
    scan->file = ONS_NONE;
    return keep_text(scan, &scan->location, text);
}

/* Reads one entry of external_data. If a key comes twice the last wins, as in onnx. */
static onnxsize_status take_key(ons_scan *scan, const ons_iterator *it)
{
    ons_tensor_fields *fields = &scan->fields;
    ons_field value;
    ons_text text;
    ONS_TRY(ons_scan_key(scan, it, &text, &value));
    if (ONS_TEXT_IS(text, "location"))
        return scan_location(scan, &value);
    uint64_t *number = ONS_TEXT_IS(text, "offset")   ? &fields->offset
                       : ONS_TEXT_IS(text, "length") ? &fields->length
                                                     : NULL;
    if (!number) {
        fields->flags |= ONS_STALE_KEYS;
        if (ONS_TEXT_IS(text, "checksum"))
            fields->flags |= value.value ? 0 : ONS_FAULTY_KEYS;
        else
            fields->flags |=
                ONS_TEXT_IS(text, ONS_PREPACKED_KEY) ? ONS_PREPACKED : ONS_FOREIGN_KEYS;
        return ONNXSIZE_OK;
    }
    ONS_TRY(ons_scan_text(scan, &value, LONGEST_NUMBER + 1, &text));
    *number = text.size > LONGEST_NUMBER ? ONS_NOT_A_NUMBER : ons_parse_decimal(text);
    fields->flags |= (number == &fields->length ? ONS_STATES_LENGTH : 0) |
                     (*number == ONS_NOT_A_NUMBER ? ONS_FAULTY_KEYS : 0);
    return ONNXSIZE_OK;
}

/* A vocabulary has millions of strings. `it` is at a string, and its field is extended to cover
 * those that follow, so they are skipped together. */
static void pass_strings(ons_scan *scan, ons_iterator *it)
{
    const ons_view rest = ons_cursor_held(scan->cursor, it->field.end, it->end);
    if (rest.size) {
        it->field.end += ons_plain_strings(rest, &scan->fields);
        scan->cursor->last = it->field.end;
    }
}

onnxsize_status ons_scan_fields(ons_scan *scan, const ons_field *field)
{
    ons_iterator it = ons_iterate(scan->cursor, ONS_TENSOR, field->offset, field->end, scan->error);
    while (ons_next(&it)) {
        ONS_TRY(ons_tensor_note(&scan->fields, &it.field, it.number, scan->error));
        if (it.number == ONS_TENSOR_DIMS) {
            ONS_TRY(scan_dims(scan, &it.field));
        } else if (it.number == ONS_TENSOR_NAME) {
            ons_text name;
            ONS_TRY(ons_scan_text(scan, &it.field, UINT64_MAX, &name));
            ONS_TRY(keep_text(scan, &scan->name, name));
        } else if (it.number == ONS_TENSOR_EXTERNAL) {
            ONS_TRY(take_key(scan, &it));
        } else if (ONS_FAST_PATHS && it.number == ONS_TENSOR_STRINGS) {
            pass_strings(scan, &it);
        }
    }
    return it.status;
}

onnxsize_status ons_scan_list_file(ons_scan *scan, ons_text location, uint8_t kind, uint32_t *file)
{
    ONS_TRY(keep_text(scan, &scan->text, location));
    return ons_list_file(&scan->files, &scan->text, kind, file, scan->error);
}

static onnxsize_status list_file(ons_scan *scan, ons_tensor *tensor, ons_text location)
{
    ons_index *index = scan->index;
    if (scan->file == ONS_NONE)
        ONS_TRY(ons_scan_list_file(scan, location, ONNXSIZE_FILE_DATA, &scan->file));
    tensor->file = scan->file;
    ons_file *file = &index->files.items[tensor->file];
    if (tensor->bytes) {
        file->overlaps |= tensor->offset < file->bytes;
        file->used_from_start |= !tensor->offset;
        file->begins_with_numbers |= !tensor->offset && ons_type_of(tensor->type)->bits > 8;
        file->bytes = ons_max(file->bytes, tensor->offset + tensor->bytes);
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_scan_end(ons_scan *scan, ons_tensor *tensor)
{
    ons_index *index = scan->index;
    ons_tensor_fields *fields = &scan->fields;
    const ons_text name = {scan->name.items, scan->name.count};
    ONS_TRY(ons_tensor_set_name(index->heap, &index->arena, tensor, name, scan->dims.items,
                                scan->dims.count, scan->error));
    const ons_text location = {scan->location.items, scan->location.count};
    if (scan->has_location && location.size) {
        const bool native = ONS_TEXT_IS(location, ONS_NATIVE_ADDRESS_LOCATION);
        const bool address = native || ONS_TEXT_IS(location, ONS_ADDRESS_LOCATION);
        fields->flags |= native ? ONS_HOST_ORDER : 0;
        fields->location = address ? ONNXSIZE_STORAGE_MEMORY : ONNXSIZE_STORAGE_EXTERNAL;
    }
    uint64_t elements = 0;
    uint64_t bytes = 0;
    const bool shaped =
        ons_type_size(fields->type, scan->dims.items, scan->dims.count, &elements, &bytes);
    ons_verdict verdict = ons_tensor_judge(fields, elements, bytes);
    if (!shaped || verdict.bytes > ONS_MAX_BYTES - index->tensor_bytes) {
        verdict.defect = ONS_BAD_SHAPE;
        verdict.bytes = 0;
    }
    index->tensor_bytes += verdict.bytes;
    tensor->type = fields->type;
    tensor->kept = fields->kept;
    tensor->bytes = verdict.bytes;
    tensor->offset = verdict.offset;
    tensor->flags = verdict.flags;
    tensor->defect = verdict.defect;
    tensor->storage = verdict.defect ? ONNXSIZE_STORAGE_UNCLEAR : verdict.storage;
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL ? list_file(scan, tensor, location)
                                                        : ONNXSIZE_OK;
}
