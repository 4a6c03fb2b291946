/* Reads one tensor from a sequential stream into the caller's memory: raw bytes, or a TensorProto.
 * The stream is not trusted. No length in it is believed until its bytes arrive, and nothing is
 * written past the room that was reserved for the shape. A TensorProto is judged by the rules that
 * judge one in a model, and must besides be readable in one pass. */
#include "data/convert.h"
#include "data/stream_input.h"
#include "schema/fields.h"
#include "schema/tensor_rules.h"
#include "schema/types.h"

enum { WIRE_BITS = 3, WIRE_MASK = 7, VARINT_GOES_ON = 0x80, BYTE_BITS = 8 };

typedef struct reading {
    ons_stream_input in;
    onnxsize_reserve_fn reserve;
    onnxsize_allocator heap;
    ONS_ARRAY(int64_t) dims;
    ons_bytes name;
    ons_tensor_fields fields;
    /* These are set once the first field of data has come. */
    bool shaped;
    bool reserved;
    uint64_t elements;
    uint64_t bytes;
    uint8_t *data;
    uint64_t values; /* of a typed field: how many the shape needs */
    uint64_t stored;
} reading;

static void to_host_order(int32_t type, uint8_t *data, uint64_t size)
{
    const size_t unit = ons_type_of(type)->unit;
    if (unit > 1 && ons_host_is_big_endian())
        ons_swap(data, (size_t)size, unit);
}

onnxsize_status onnxsize_stream_read(int32_t type, void *data, uint64_t size, onnxsize_read_fn read,
                                     void *user, const onnxsize_write_options *options,
                                     onnxsize_error *error)
{
    if ((size && !data) || !read)
        return ONS_NULL_ARGUMENT(error);
    const unsigned element = ons_type_of(type)->bits / BYTE_BITS;
    if (type == ONNXSIZE_TYPE_STRING || size > ons_min(SIZE_MAX, ONS_MAX_BYTES) ||
        (element && size % element))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "no %s tensor in memory has %s raw bytes",
                        ons_type_name(type), ONS_COUNT(size));
    ons_stream_input in;
    ONS_TRY(ons_stream_input_init(&in, size, read, user, options, __func__, error));
    ONS_TRY(ons_stream_input_take(&in, data, size, error));
    to_host_order(type, data, size);
    return ONNXSIZE_OK;
}

static onnxsize_status malformed(const reading *r, const char *what, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT, "cannot read this TensorProto: %s, at byte %s",
                    what, ONS_COUNT(ons_stream_input_offset(&r->in)));
}

/* Says that the data holds `found` things where the shape needs another number of them. */
static onnxsize_status mismatch(const reading *r, uint64_t found, uint64_t needed,
                                const char *things, onnxsize_error *error)
{
    return ONS_FAIL(error, found ? ONNXSIZE_ERROR_FORMAT : ONNXSIZE_ERROR_NO_DATA,
                    "%s%s needs %s %s but the TensorProto has %s%s", ons_type_name(r->fields.type),
                    ONS_SHAPE(r->dims.items, r->dims.count), ONS_COUNT(needed), things,
                    found > needed ? "at least " : "", ONS_COUNT(found));
}

/* A varint that must not pass `end`. */
static onnxsize_status take_varint(reading *r, uint64_t end, uint64_t *value, onnxsize_error *error)
{
    uint8_t bytes[ONS_LONGEST_VARINT];
    for (size_t size = 0; size < sizeof bytes && ons_stream_input_offset(&r->in) < end;) {
        ONS_TRY(ons_stream_input_take(&r->in, &bytes[size], 1, error));
        if (bytes[size++] < VARINT_GOES_ON && ons_varint_decode((ons_view){bytes, size}, value))
            return ONNXSIZE_OK;
    }
    return malformed(r, "a number does not end", error);
}

static onnxsize_status take_dims(reading *r, const ons_field *field, onnxsize_error *error)
{
    uint64_t value = field->value;
    for (bool more = field->offset < field->end; more;
         more = ons_stream_input_offset(&r->in) < field->end) {
        if (field->wire == ONS_DELIMITED)
            ONS_TRY(take_varint(r, field->end, &value, error));
        int64_t *dim = ONS_PUSH(&r->heap, r->dims);
        if (!dim)
            return ONS_NO_MEMORY(error);
        *dim = (int64_t)value;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status take_name(reading *r, uint64_t size, onnxsize_error *error)
{
    for (r->name.count = 0; size;) {
        const size_t step = ons_clamp(size, ONS_STREAM_BUFFER);
        if (!ONS_RESERVE(&r->heap, r->name, step + 1))
            return ONS_NO_MEMORY(error);
        ONS_TRY(
            ons_stream_input_take(&r->in, (uint8_t *)r->name.items + r->name.count, step, error));
        r->name.count += step;
        r->name.items[r->name.count] = '\0';
        size -= step;
    }
    return ONNXSIZE_OK;
}

/* Works out from the type and shape what the data must hold. Neither may change after this. */
static onnxsize_status fix_shape(reading *r, onnxsize_error *error)
{
    const int32_t type = r->fields.type;
    if (r->shaped)
        return ONNXSIZE_OK;
    r->shaped = true;
    if (type <= ONNXSIZE_TYPE_UNDEFINED)
        return malformed(r, "no type precedes its data", error);
    if (type == ONNXSIZE_TYPE_STRING)
        return malformed(r, "strings have no raw form", error);
    if (!ons_type_size(type, r->dims.items, r->dims.count, &r->elements, &r->bytes))
        return malformed(r, "its shape is negative or too large", error);
    r->values = ons_type_values(type, r->elements);
    return ONNXSIZE_OK;
}

/* Asks the caller for room, the first time. */
static onnxsize_status reserve_room(reading *r, bool raw, onnxsize_error *error)
{
    if (r->reserved)
        return ONNXSIZE_OK;
    r->reserved = true;
    /* Each value takes a byte at least, and the first may have been taken already. */
    ONS_TRY(ons_stream_input_expect(&r->in, !raw && r->values ? r->values - 1 : 0, error));
    if (r->bytes > SIZE_MAX)
        return ONS_NO_MEMORY(error);
    const onnxsize_tensor tensor = {
        .struct_size = sizeof tensor,
        .type = r->fields.type,
        .kind = ONNXSIZE_KIND_OTHER,
        .storage = raw ? ONNXSIZE_STORAGE_RAW : ONNXSIZE_STORAGE_TYPED,
        .bytes = r->bytes,
        .rank = r->dims.count,
        .name_size = r->name.count,
        .name = r->name.count ? r->name.items : "",
        .path = "",
        .dims = r->dims.items,
    };
    void *data = NULL;
    ONS_TRY(ons_callback(r->reserve(r->in.user, &tensor, &data), "reserve", error));
    r->data = data;
    return data || !r->bytes ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

static onnxsize_status check_room(const reading *r, uint64_t count, onnxsize_error *error)
{
    if (count <= r->values - r->stored)
        return ONNXSIZE_OK;
    return mismatch(r, r->stored + count, r->values, "values", error);
}

/* Stores the low bits of one varint, lowest first. */
static onnxsize_status store(reading *r, uint64_t value, onnxsize_error *error)
{
    ONS_TRY(check_room(r, 1, error));
    if (r->fields.type == ONNXSIZE_TYPE_BOOL && ons_bool_is_unclear((uint32_t)value))
        return malformed(r, ONS_UNCLEAR_BOOL, error);
    const ons_type type = *ons_type_of(r->fields.type);
    const unsigned bits =
        ons_type_values_unpacked(r->fields.type) ? type.bits : type.unit * BYTE_BITS;
    const uint64_t first = r->stored++ * bits;
    const unsigned shift = first % BYTE_BITS;
    uint8_t *out = r->data + first / BYTE_BITS;
    if (bits < BYTE_BITS)
        value = (value & ((1U << bits) - 1)) << shift | (shift ? *out : 0U);
    for (unsigned done = 0; done < shift + bits; done += BYTE_BITS)
        *out++ = (uint8_t)(value >> done);
    return ONNXSIZE_OK;
}

/* Decodes in one pass the whole varints that are already buffered, up to offset `end`. */
static void store_ahead(reading *r, uint64_t end)
{
    ons_view *ahead = &r->in.ahead;
    if (r->stored == r->values || !ahead->size || ons_type_values_unpacked(r->fields.type))
        return;
    const size_t unit = ons_type_of(r->fields.type)->unit;
    ons_view run = {ahead->data, ons_clamp(end - ons_stream_input_offset(&r->in), ahead->size)};
    /* Only a bool of more than one byte can be unclear. */
    for (size_t i = 0; r->fields.type == ONNXSIZE_TYPE_BOOL && i < run.size; i++)
        run.size = run.data[i] < VARINT_GOES_ON ? run.size : i;
    r->stored += ons_varints_decode(&run, r->data + r->stored * unit,
                                    ons_clamp(r->values - r->stored, run.size), unit);
    *ahead = (ons_view){run.data, ahead->size - (size_t)(run.data - ahead->data)};
}

/* One value, or a packed run of them, in the field that the type calls for. */
static onnxsize_status take_values(reading *r, const ons_field *field, onnxsize_error *error)
{
    ONS_TRY(reserve_room(r, false, error));
    const size_t unit = ons_type_of(r->fields.type)->unit;
    if (ons_typed_wire(field->number) != ONS_VARINT) {
        ONS_TRY(check_room(r, field->value / unit, error));
        uint8_t *out = r->data + r->stored * unit;
        r->stored += field->value / unit;
        return ons_stream_input_take(&r->in, out, field->value, error);
    }
    uint64_t value = field->value;
    do {
        if (field->wire == ONS_DELIMITED)
            ONS_TRY(take_varint(r, field->end, &value, error));
        ONS_TRY(store(r, value, error));
        store_ahead(r, field->end);
    } while (ons_stream_input_offset(&r->in) < field->end);
    return ONNXSIZE_OK;
}

/* Stores a field of data if it could be the tensor's. Any other is skipped: a later raw_data may
 * replace it, and if none does, `conclude` reports what was wrong. */
static onnxsize_status take_data(reading *r, const ons_field *field, onnxsize_error *error)
{
    ONS_TRY(fix_shape(r, error));
    const ons_type type = *ons_type_of(r->fields.type);
    if (field->number != ONS_TENSOR_RAW)
        return field->number == type.field ? take_values(r, field, error) : ONNXSIZE_OK;
    /* A type from a later ONNX has as many bytes as its raw_data. */
    if (!type.bits && !r->reserved)
        r->bytes = field->value;
    if (field->value != r->bytes || r->fields.typed_runs)
        return ONNXSIZE_OK;
    ONS_TRY(reserve_room(r, true, error));
    return ons_stream_input_take(&r->in, r->data, r->bytes, error);
}

/* One tag, and a varint or a length after it, in a message that ends at `end`. */
static onnxsize_status take_head(reading *r, uint64_t end, ons_field *field, onnxsize_error *error)
{
    uint64_t tag = 0;
    *field = (ons_field){.start = ons_stream_input_offset(&r->in)};
    ONS_TRY(take_varint(r, end, &tag, error));
    if (!ons_tag_is_valid(tag))
        return malformed(r, "a field has no valid tag", error);
    const uint8_t wire = field->wire = tag & WIRE_MASK;
    field->number = (uint32_t)(tag >> WIRE_BITS);
    field->offset = ons_stream_input_offset(&r->in);
    field->value = wire == ONS_FIXED32   ? sizeof(uint32_t)
                   : wire == ONS_FIXED64 ? sizeof(uint64_t)
                                         : 0;
    if (wire == ONS_VARINT || wire == ONS_DELIMITED)
        ONS_TRY(take_varint(r, end, &field->value, error));
    field->end = ons_stream_input_offset(&r->in);
    if (wire == ONS_VARINT)
        return ONNXSIZE_OK;
    if (field->value > ons_min(ONS_MAX_BYTES, end - field->end))
        return malformed(r, "a field is impossibly long", error);
    field->offset = field->end;
    field->end += field->value;
    return ons_stream_input_expect(&r->in, field->value, error);
}

static onnxsize_status skip_to(reading *r, uint64_t offset, onnxsize_error *error)
{
    return ons_stream_input_take(&r->in, NULL, offset - ons_stream_input_offset(&r->in), error);
}

/* The same as take_head, and passes over a group. */
static onnxsize_status take_field(reading *r, uint64_t end, ons_field *field, onnxsize_error *error)
{
    uint32_t open[ONS_PROTOBUF_DEPTH];
    for (size_t depth = 0;;) {
        ONS_TRY(take_head(r, end, field, error));
        if (field->wire == ONS_GROUP && depth == ONS_LENGTH(open))
            return malformed(r, "groups nest too deeply", error);
        if (field->wire == ONS_GROUP)
            open[depth++] = field->number;
        if (field->wire == ONS_GROUP_END && (!depth || open[--depth] != field->number))
            return malformed(r, "a tag ends a group that did not begin", error);
        if (!depth)
            return ONNXSIZE_OK;
        ONS_TRY(skip_to(r, field->end, error));
        ONS_TRY(ons_stream_input_peek(&r->in, error));
        if (!r->in.ahead.size)
            return malformed(r, "a group does not end", error);
    }
}

/* As much of a known field's content as is needed. */
static onnxsize_status take_content(reading *r, uint8_t number, const ons_field *field,
                                    onnxsize_error *error)
{
    if (number == ONS_TENSOR_NAME)
        return take_name(r, field->value, error);
    if (number == ONS_TENSOR_SEGMENT)
        return malformed(r, "it is only a segment of a tensor", error);
    if (field->offset == field->end || number == ONS_TENSOR_LOCATION)
        return ONNXSIZE_OK;
    if (number == ONS_TENSOR_DIMS || number == ONS_TENSOR_TYPE) {
        if (r->shaped)
            return malformed(r, "its type or shape follows its data", error);
        return number == ONS_TENSOR_DIMS ? take_dims(r, field, error) : ONNXSIZE_OK;
    }
    if (number != ONS_TENSOR_EXTERNAL)
        return ons_tensor_field_role(field) == ONS_FIELD_DATA ? take_data(r, field, error)
                                                              : ONNXSIZE_OK;
    for (ons_field part = {0}; part.end < field->end;) {
        ONS_TRY(take_field(r, field->end, &part, error));
        ONS_TRY(skip_to(r, part.end, error));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status conclude(reading *r, onnxsize_error *error)
{
    if (r->fields.external)
        return ONS_FAIL(error, ONNXSIZE_ERROR_NO_DATA,
                        "the TensorProto only refers to its data; open it as a model to read that");
    ONS_TRY(fix_shape(r, error));
    const ons_verdict verdict = ons_tensor_judge(&r->fields, r->elements, r->bytes);
    const bool typed = verdict.storage == ONNXSIZE_STORAGE_TYPED;
    if (verdict.defect == ONS_TWO_PLACES)
        return malformed(r, "it has data in two fields", error);
    if (verdict.defect == ONS_WRONG_FIELD || (typed && verdict.flags & ONS_UNSIZED))
        return malformed(r, "its data is in the wrong field for its type", error);
    if (typed && r->stored != r->values)
        return mismatch(r, r->stored, r->values, "values", error);
    const uint64_t needed = verdict.flags & ONS_UNSIZED && !r->bytes ? r->elements > 0 : r->bytes;
    if (!typed && r->fields.raw_size != needed)
        return mismatch(r, r->fields.raw_size, needed, "bytes", error);
    ONS_TRY(reserve_room(r, true, error));
    to_host_order(r->fields.type, r->data, r->bytes);
    return ONNXSIZE_OK;
}

static onnxsize_status take_tensor(reading *r, onnxsize_error *error)
{
    for (;;) {
        ONS_TRY(ons_stream_input_peek(&r->in, error));
        if (!r->in.ahead.size)
            return conclude(r, error);
        ons_field field;
        ONS_TRY(take_field(r, ONNXSIZE_NONE, &field, error));
        const uint8_t number =
            ons_tensor_field_role(&field) == ONS_FIELD_UNKNOWN ? 0 : (uint8_t)field.number;
        /* An aligned single file says the type again, to pad its raw_data. */
        const bool repeated =
            number == ONS_TENSOR_TYPE && (int32_t)(uint32_t)field.value == r->fields.type;
        ONS_TRY(ons_tensor_note(&r->fields, &field, number, error));
        if (number && !repeated)
            ONS_TRY(take_content(r, number, &field, error));
        ONS_TRY(skip_to(r, field.end, error));
    }
}

onnxsize_status onnxsize_stream_read_proto(uint64_t size, onnxsize_reserve_fn reserve,
                                           onnxsize_read_fn read, void *user,
                                           const onnxsize_write_options *options,
                                           onnxsize_error *error)
{
    if (!reserve || !read)
        return ONS_NULL_ARGUMENT(error);
    reading r = {.reserve = reserve};
    ONS_TRY(ons_stream_input_init(&r.in, size, read, user, options, __func__, error));
    r.heap = ons_heap(r.in.options.allocator);
    const onnxsize_status status = take_tensor(&r, error);
    if (r.name.count)
        ons_about_tensor(status, (ons_text){r.name.items, r.name.count}, error);
    ons_free(&r.heap, r.dims.items);
    ons_free(&r.heap, r.name.items);
    return status;
}
