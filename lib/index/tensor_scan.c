/* From a TensorProto's fields to its record in the index. A tensor that contradicts itself gets a
 * defect and not an error, so that a check can list them all. */
#include "index/tensor_scan.h"

#include "schema/fields.h"
#include "schema/types.h"

#define WIRE(type) (1U << (type))
#define TEXT WIRE(ONS_DELIMITED)
#define DATA 0x80

/* The wire types that each field may have. With another, protobuf takes it for an unknown field. */
static const uint8_t tensor_fields[] = {
    [ONS_TENSOR_DIMS] = WIRE(ONS_VARINT) | TEXT,
    [ONS_TENSOR_TYPE] = WIRE(ONS_VARINT),
    [ONS_TENSOR_SEGMENT] = TEXT,
    [ONS_TENSOR_FLOATS] = DATA | WIRE(ONS_FIXED32) | TEXT,
    [ONS_TENSOR_INT32S] = DATA | WIRE(ONS_VARINT) | TEXT,
    [ONS_TENSOR_STRINGS] = DATA | TEXT,
    [ONS_TENSOR_INT64S] = DATA | WIRE(ONS_VARINT) | TEXT,
    [ONS_TENSOR_NAME] = TEXT,
    [ONS_TENSOR_RAW] = DATA | TEXT,
    [ONS_TENSOR_DOUBLES] = DATA | WIRE(ONS_FIXED64) | TEXT,
    [ONS_TENSOR_UINT64S] = DATA | WIRE(ONS_VARINT) | TEXT,
    [ONS_TENSOR_DOC] = TEXT,
    [ONS_TENSOR_EXTERNAL] = DATA | TEXT,
    [ONS_TENSOR_LOCATION] = DATA | WIRE(ONS_VARINT),
    [ONS_TENSOR_METADATA] = TEXT,
};

/* Longer than any key that we know, and than any offset or length that a writer would pad. */
enum { LONGEST_WORD = 64 };

#define NOT_A_NUMBER UINT64_MAX

static inline int field_role(const ons_field *field)
{
    const unsigned rule =
        field->number < ONS_LENGTH(tensor_fields) ? tensor_fields[field->number] : 0;
    const bool unknown_location =
        field->number == ONS_TENSOR_LOCATION && (uint32_t)field->value > ONS_LOCATION_EXTERNAL;
    if (!(rule & WIRE(field->wire)) || unknown_location)
        return ONS_FIELD_UNKNOWN;
    return rule & DATA ? ONS_FIELD_DATA : ONS_FIELD_KEPT;
}

int ons_tensor_field_role(const ons_field *field)
{
    return field_role(field);
}

void ons_scan_begin(ons_scan *scan)
{
    scan->fields = (ons_tensor_fields){0};
    scan->dims.count = scan->name.count = scan->location.count = 0;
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

static onnxsize_status scan_dims(ons_scan *scan, const ons_field *field, onnxsize_error *error)
{
    for (uint64_t at = field->offset; at < field->end;) {
        uint64_t value = field->value;
        uint64_t length = field->end - at;
        if (field->wire == ONS_DELIMITED) {
            ons_view view;
            ONS_TRY(ons_cursor_view(scan->cursor, at, ONS_LONGEST_VARINT, 0, &view, error));
            length = ons_varint_decode((ons_view){view.data, ons_clamp(length, view.size)}, &value);
            if (!length)
                return ons_malformed(at, "a dimension is cut off or too long", error);
        }
        int64_t *dim = ONS_PUSH(scan->index->heap, scan->dims);
        if (!dim)
            return ONS_NO_MEMORY(error);
        *dim = (int64_t)value;
        at += length;
    }
    return ONNXSIZE_OK;
}

/* A short field's text. One too long to mean anything comes back empty. */
static onnxsize_status read_word(ons_scan *scan, const ons_field *field, ons_text *word,
                                 onnxsize_error *error)
{
    scan->text.count = 0;
    if (field->value <= LONGEST_WORD)
        ONS_TRY(ons_cursor_copy(scan->cursor, field, &scan->text, error));
    *word = (ons_text){scan->text.items, scan->text.count};
    return ONNXSIZE_OK;
}

static uint64_t parse_decimal(ons_text text)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        const unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || value > (NOT_A_NUMBER - 9) / 10)
            return NOT_A_NUMBER;
        value = value * 10 + digit;
    }
    return text.size ? value : NOT_A_NUMBER;
}

/* One key of a reference. As in onnx and ONNX Runtime, the last of a name wins. */
static onnxsize_status scan_key(ons_scan *scan, const ons_field *entry, onnxsize_error *error)
{
    ons_field field;
    ons_field key = {0};
    ons_field value = {0};
    for (uint64_t at = entry->offset; at < entry->end; at = field.end) {
        ONS_TRY(ons_cursor_parse(scan->cursor, at, entry->end, &field, error));
        key = ons_field_is_message(&field, ONS_ENTRY_KEY) ? field : key;
        value = ons_field_is_message(&field, ONS_ENTRY_VALUE) ? field : value;
    }
    ons_text word;
    ONS_TRY(read_word(scan, &key, &word, error));
    if (ons_text_is(word, "location")) {
        const uint64_t most = scan->index->options.max_location;
        if (value.value > most)
            return ONS_FAIL(error, ONNXSIZE_ERROR_LIMIT,
                            "the location at offset %s is longer than %s bytes; if that is meant, "
                            "raise max_location",
                            ONS_COUNT(value.offset), ONS_COUNT(most));
        scan->location.count = 0;
        return ons_cursor_copy(scan->cursor, &value, &scan->location, error);
    }
    uint64_t *number = ons_text_is(word, "offset")   ? &scan->fields.offset
                       : ons_text_is(word, "length") ? &scan->fields.length
                                                     : NULL;
    if (!number) {
        const ons_text stem = {word.data, ons_clamp(word.size, strlen("prepacked"))};
        const bool known = ons_text_is(word, "checksum") || ons_text_is(stem, "prepacked");
        scan->fields.flags |= known ? ONS_STALE_KEYS : ONS_STALE_KEYS | ONS_FOREIGN_KEYS;
        return ONNXSIZE_OK;
    }
    ONS_TRY(read_word(scan, &value, &word, error));
    *number = parse_decimal(word);
    scan->fields.flags |= number == &scan->fields.length ? ONS_STATES_LENGTH : 0;
    return ONNXSIZE_OK;
}

static onnxsize_status note_typed(ons_tensor_fields *fields, const ons_field *field,
                                  onnxsize_error *error)
{
    const uint64_t size = field->end - field->offset;
    const uint8_t wire = ons_typed_wire(field->number);
    if (size & (wire == ONS_FIXED32 ? 3 : wire == ONS_FIXED64 ? 7 : 0))
        return ons_malformed(field->start, "a packed field ends inside a value", error);
    if (!size && wire != ONS_DELIMITED)
        return ONNXSIZE_OK;
    if (!fields->typed_runs++) {
        fields->typed_start = field->start;
        fields->typed_offset = field->offset;
    }
    fields->typed_fields |= UINT32_C(1) << field->number;
    fields->typed_bytes += size;
    return ONNXSIZE_OK;
}

static onnxsize_status scan_field(ons_scan *scan, const ons_field *field, onnxsize_error *error)
{
    ons_tensor_fields *fields = &scan->fields;
    switch (field->number) {
    case ONS_TENSOR_DIMS:
        return scan_dims(scan, field, error);
    case ONS_TENSOR_TYPE:
        fields->type = (int32_t)(uint32_t)field->value;
        return ONNXSIZE_OK;
    case ONS_TENSOR_NAME:
        scan->name.count = 0;
        return ons_cursor_copy(scan->cursor, field, &scan->name, error);
    case ONS_TENSOR_RAW:
        fields->raw_offset = field->offset;
        fields->raw_size = field->value;
        return ONNXSIZE_OK;
    case ONS_TENSOR_LOCATION:
        fields->external = (uint32_t)field->value == ONS_LOCATION_EXTERNAL;
        return ONNXSIZE_OK;
    case ONS_TENSOR_EXTERNAL:
        fields->has_messages = true;
        return scan_key(scan, field, error);
    case ONS_TENSOR_SEGMENT:
        fields->flags |= ONS_UNSIZED;
        fields->has_messages = true;
        return ONNXSIZE_OK;
    case ONS_TENSOR_METADATA:
        fields->has_messages = true;
        return ONNXSIZE_OK;
    case ONS_TENSOR_DOC:
        return ONNXSIZE_OK;
    default:
        return note_typed(fields, field, error);
    }
}

onnxsize_status ons_scan_fields(ons_scan *scan, uint64_t at, uint64_t end, onnxsize_error *error)
{
    for (ons_field field; at < end; at = field.end) {
        ONS_TRY(ons_cursor_field(scan->cursor, at, end, &field, error));
        const int role = field_role(&field);
        if (role != ONS_FIELD_DATA)
            scan->fields.kept += field.end - field.start;
        if (role != ONS_FIELD_UNKNOWN)
            ONS_TRY(scan_field(scan, &field, error));
    }
    return ONNXSIZE_OK;
}

static uint8_t found(ons_tensor *tensor, uint8_t defect, uint64_t figure)
{
    tensor->found = figure;
    return defect;
}

/* These judges set the storage, the offset and, where the shape does not give it, the size. Each
 * returns the defect. */
static uint8_t judge_inline(const ons_tensor_fields *fields, ons_tensor *tensor, uint64_t elements)
{
    const ons_type type = ons_type_of(tensor->type);
    const bool strings = tensor->type == ONNXSIZE_TYPE_STRING;
    const bool sized = !(tensor->flags & ONS_UNSIZED);
    if (fields->raw_size && fields->typed_fields)
        return ONS_TWO_PLACES;
    if (strings || !sized)
        tensor->bytes = fields->raw_size + fields->typed_bytes;
    if (!fields->typed_fields) {
        const bool missing = sized && elements && !fields->raw_size;
        tensor->storage = missing ? ONNXSIZE_STORAGE_MISSING : ONNXSIZE_STORAGE_RAW;
        tensor->offset = fields->raw_offset;
        if (fields->raw_size && strings)
            return ONS_WRONG_FIELD;
        if (!missing && fields->raw_size != tensor->bytes)
            return found(tensor, ONS_WRONG_LENGTH, fields->raw_size);
        return ONS_SOUND;
    }
    tensor->storage = ONNXSIZE_STORAGE_TYPED;
    tensor->offset = fields->typed_start;
    if (!sized)
        return ONS_SOUND;
    if (fields->typed_fields != UINT32_C(1) << type.field)
        return ONS_WRONG_FIELD;
    /* Varints can be counted only by reading them, which waits for a plan or a check. */
    if (ons_typed_wire(type.field) == ONS_VARINT)
        return ONS_SOUND;
    const uint64_t values = strings ? fields->typed_runs : fields->typed_bytes / type.unit;
    if (values != ons_type_values(tensor->type, elements))
        return found(tensor, ONS_WRONG_COUNT, values);
    if (!strings && fields->typed_runs == 1) {
        tensor->flags |= ONS_VERBATIM;
        tensor->offset = fields->typed_offset;
    }
    return ONS_SOUND;
}

static uint8_t judge_reference(const ons_scan *scan, ons_tensor *tensor, uint64_t elements)
{
    const ons_tensor_fields *fields = &scan->fields;
    const ons_text location = {scan->location.items, scan->location.count};
    const bool native = ons_text_is(location, ONS_NATIVE_ADDRESS_LOCATION);
    const bool address = native || ons_text_is(location, ONS_ADDRESS_LOCATION);
    tensor->storage = address ? ONNXSIZE_STORAGE_MEMORY : ONNXSIZE_STORAGE_EXTERNAL;
    tensor->flags |= native ? ONS_HOST_ORDER : 0;
    tensor->flags |= fields->flags & ONS_STATES_LENGTH && !fields->length ? ONS_ZERO_LENGTH : 0;
    tensor->offset = fields->offset;
    if (fields->length > ONS_MAX_BYTES ||
        fields->offset > (address ? NOT_A_NUMBER - 1 : ONS_MAX_BYTES))
        return ONS_BAD_RANGE;
    if (fields->raw_size || fields->typed_fields)
        return ONS_TWO_PLACES;
    if (tensor->type == ONNXSIZE_TYPE_STRING || tensor->flags & ONS_SPLIT)
        return ONS_CANNOT_REFER;
    if (!location.size)
        return ONS_NO_LOCATION;
    if (tensor->flags & ONS_UNSIZED) {
        tensor->bytes = fields->length;
        return fields->length || !elements ? ONS_SOUND : ONS_NO_LENGTH;
    }
    if (fields->length && fields->length != tensor->bytes)
        return found(tensor, ONS_WRONG_LENGTH, fields->length);
    return ONS_SOUND;
}

static onnxsize_status list_file(ons_scan *scan, ons_tensor *tensor, onnxsize_error *error)
{
    ONS_TRY(ons_list_file(&scan->files, &scan->location, ONNXSIZE_FILE_DATA, &tensor->file, error));
    ons_file *file = &scan->index->files.items[tensor->file];
    if (tensor->bytes) {
        file->overlaps |= tensor->offset < file->bytes;
        file->begins_with_numbers |= !tensor->offset && ons_type_of(tensor->type).bits > 8;
        file->bytes = ons_max(file->bytes, tensor->offset + tensor->bytes);
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_scan_end(ons_scan *scan, ons_tensor *tensor, onnxsize_error *error)
{
    ons_index *index = scan->index;
    const ons_tensor_fields *fields = &scan->fields;
    const ons_text name = {scan->name.items, scan->name.count};
    ONS_TRY(ons_tensor_set_name(index->heap, &index->arena, tensor, name, scan->dims.items,
                                scan->dims.count, error));
    tensor->type = fields->type;
    tensor->kept = fields->kept;
    tensor->flags = (uint16_t)(fields->flags | (ons_type_of(fields->type).field ? 0 : ONS_UNSIZED));

    uint64_t elements = 0;
    if (!ons_type_size(fields->type, scan->dims.items, scan->dims.count, &elements, &tensor->bytes))
        tensor->defect = ONS_BAD_SHAPE;
    else if (fields->external)
        tensor->defect = judge_reference(scan, tensor, elements);
    else
        tensor->defect = judge_inline(fields, tensor, elements);
    if (tensor->defect == ONS_BAD_SHAPE || tensor->bytes > ONS_MAX_BYTES - index->tensor_bytes) {
        tensor->defect = ONS_BAD_SHAPE;
        tensor->bytes = 0;
    }
    index->tensor_bytes += tensor->bytes;
    if (tensor->defect)
        tensor->storage = ONNXSIZE_STORAGE_UNCLEAR;
    return tensor->storage == ONNXSIZE_STORAGE_EXTERNAL ? list_file(scan, tensor, error)
                                                        : ONNXSIZE_OK;
}
