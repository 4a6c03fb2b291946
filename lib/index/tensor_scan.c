/* From a TensorProto's fields to its record in the index. A tensor that contradicts itself gets a
 * defect and not an error, so that a check can list them all. */
#include "index/tensor_scan.h"

#include "schema/iterator.h"
#include "schema/types.h"

/* With any zeros in front. Python, and so onnx, reads no longer one. */
enum { LONGEST_NUMBER = 4300 };

void ons_scan_init(ons_scan *scan, ons_index *index, ons_cursor *cursor, onnxsize_error *error)
{
    *scan =
        (ons_scan){.index = index,
                   .cursor = cursor,
                   .error = error,
                   .files = {.heap = index->heap, .arena = &index->arena, .files = &index->files}};
}

void ons_scan_begin(ons_scan *scan)
{
    scan->fields = (ons_tensor_fields){0};
    scan->dims.count = scan->name.count = scan->location.count = 0;
    scan->has_location = false;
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
        int64_t *dim = ONS_PUSH(scan->index->heap, scan->dims);
        if (!dim)
            return ONS_NO_MEMORY(scan->error);
        *dim = (int64_t)value;
        at += length;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_scan_text(ons_scan *scan, const ons_field *field, uint64_t most, ons_text *text)
{
    const ons_field part = {.offset = field->offset, .value = ons_min(field->value, most)};
    scan->text.count = 0;
    const onnxsize_status status = ons_cursor_copy(scan->cursor, &part, &scan->text, scan->error);
    *text = (ons_text){scan->text.items, scan->text.count};
    return status;
}

onnxsize_status ons_scan_add_range(ons_scan *scan, uint64_t start, uint64_t end, uint32_t file)
{
    ons_file_range *added = ONS_PUSH(scan->index->heap, scan->index->other_ranges);
    if (!added)
        return ONS_NO_MEMORY(scan->error);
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
    ons_field parts[ONS_ENTRY_VALUE + 1];
    ONS_TRY(ons_last_fields(it, parts, ONS_LENGTH(parts)));
    *value = parts[ONS_ENTRY_VALUE];
    return ons_scan_text(scan, &parts[ONS_ENTRY_KEY], strlen(ONS_PREPACKED_KEY), key);
}

static onnxsize_status scan_location(ons_scan *scan, const ons_field *value)
{
    const uint64_t most = scan->index->options.max_location;
    if (value->value > most)
        return ons_past_limit("bytes in a location", most, "location", value->offset, scan->error);
    scan->fields.flags |= scan->has_location ? ONS_FAULTY_KEYS : 0;
    scan->has_location = true;
    scan->location.count = 0;
    return ons_cursor_copy(scan->cursor, value, &scan->location, scan->error);
}

/* One key of a reference. As in onnx, the last of a name wins. */
static onnxsize_status take_key(ons_scan *scan, const ons_iterator *it)
{
    ons_tensor_fields *fields = &scan->fields;
    ons_field value;
    ons_text text;
    ONS_TRY(ons_scan_key(scan, it, &text, &value));
    if (ons_text_is(text, "location"))
        return scan_location(scan, &value);
    uint64_t *number = ons_text_is(text, "offset")   ? &fields->offset
                       : ons_text_is(text, "length") ? &fields->length
                                                     : NULL;
    if (!number) {
        fields->flags |= ONS_STALE_KEYS;
        if (ons_text_is(text, "checksum"))
            fields->flags |= value.value ? 0 : ONS_FAULTY_KEYS;
        else
            fields->flags |=
                ons_text_is(text, ONS_PREPACKED_KEY) ? ONS_PREPACKED : ONS_FOREIGN_KEYS;
        return ONNXSIZE_OK;
    }
    ONS_TRY(ons_scan_text(scan, &value, LONGEST_NUMBER + 1, &text));
    *number = text.size > LONGEST_NUMBER ? ONS_NOT_A_NUMBER : ons_parse_decimal(text);
    fields->flags |= (number == &fields->length ? ONS_STATES_LENGTH : 0) |
                     (*number == ONS_NOT_A_NUMBER ? ONS_FAULTY_KEYS : 0);
    return ONNXSIZE_OK;
}

onnxsize_status ons_scan_fields(ons_scan *scan, const ons_field *field)
{
    ons_iterator it = ons_iterate(scan->cursor, ONS_TENSOR, field->offset, field->end, scan->error);
    while (ons_next(&it)) {
        ONS_TRY(ons_tensor_note(&scan->fields, &it.field, &it.number, scan->error));
        if (it.number == ONS_TENSOR_DIMS) {
            ONS_TRY(scan_dims(scan, &it.field));
        } else if (it.number == ONS_TENSOR_NAME) {
            scan->name.count = 0;
            ONS_TRY(ons_cursor_copy(scan->cursor, &it.field, &scan->name, scan->error));
        } else if (it.number == ONS_TENSOR_EXTERNAL) {
            ONS_TRY(take_key(scan, &it));
        }
    }
    return it.status;
}

static onnxsize_status list_file(ons_scan *scan, ons_tensor *tensor)
{
    ons_index *index = scan->index;
    ONS_TRY(ons_list_file(&scan->files, &scan->location, ONNXSIZE_FILE_DATA, &tensor->file,
                          scan->error));
    ons_file *file = &index->files.items[tensor->file];
    if (tensor->bytes) {
        file->overlaps |= tensor->offset < file->bytes;
        file->begins_with_numbers |= !tensor->offset && ons_type_of(tensor->type).bits > 8;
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
    if (fields->external && location.size) {
        const bool native = ons_text_is(location, ONS_NATIVE_ADDRESS_LOCATION);
        const bool address = native || ons_text_is(location, ONS_ADDRESS_LOCATION);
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
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL ? list_file(scan, tensor) : ONNXSIZE_OK;
}
