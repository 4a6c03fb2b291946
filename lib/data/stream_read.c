/* Reads one tensor from a sequential stream into the caller's memory: raw bytes, or a TensorProto.
 * The stream is not trusted. No length in it is believed until its bytes arrive, and no more is
 * written than the shape asked room for. */
#include "data/convert.h"
#include "data/stream_input.h"
#include "schema/fields.h"
#include "schema/types.h"

enum { WIRE_BITS = 3, WIRE_MASK = 7, VARINT_GOES_ON = 0x80, BYTE_BITS = 8 };

typedef ONS_ARRAY(int64_t) numbers;

typedef struct reading {
    ons_stream_input in;
    onnxsize_reserve_fn reserve;
    onnxsize_allocator heap;
    numbers dims;
    ons_bytes name;
    int32_t type;
    uint64_t location;
    numbers groups; /* the numbers of open ones, whose fields are not the tensor's */
    /* From the first data on. */
    uint32_t data_field;
    uint8_t *data;
    uint64_t bytes;
    uint64_t values; /* of a typed field: how many the shape needs */
    uint64_t stored;
} reading;

static void to_host_order(int32_t type, uint8_t *data, uint64_t size)
{
    const size_t unit = ons_type_of(type).unit;
    if (unit > 1 && ons_host_is_big_endian())
        ons_swap(data, (size_t)size, unit);
}

onnxsize_status onnxsize_stream_read(int32_t type, void *data, uint64_t size, onnxsize_read_fn read,
                                     void *user, const onnxsize_write_options *options,
                                     onnxsize_error *error)
{
    if ((size && !data) || !read)
        return ONS_NULL_ARGUMENT(error);
    const unsigned element = ons_type_of(type).bits / BYTE_BITS;
    if (type == ONNXSIZE_TYPE_STRING || size > ons_min(SIZE_MAX, ONS_MAX_BYTES) ||
        (element && size % element))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "no %s tensor in memory has %s raw bytes",
                        ons_type_name(type), ONS_COUNT(size));
    ons_stream_input in;
    ONS_TRY(ons_stream_input_init(&in, size, read, user, options, error));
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
                    "%s%s needs %s %s but the TensorProto has %s%s", ons_type_name(r->type),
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

static onnxsize_status push(reading *r, numbers *list, uint64_t value, onnxsize_error *error)
{
    int64_t *item = ONS_PUSH(&r->heap, *list);
    if (!item)
        return ONS_NO_MEMORY(error);
    *item = (int64_t)value;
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

/* Works out from the type and shape what the data must hold. A type from a later ONNX has as many
 * bytes as its raw_data, of `raw_size`. */
static onnxsize_status size_data(reading *r, uint32_t field, uint64_t raw_size,
                                 onnxsize_error *error)
{
    const ons_type type = ons_type_of(r->type);
    uint64_t elements = 0;
    if (r->type <= ONNXSIZE_TYPE_UNDEFINED)
        return malformed(r, "no type precedes its data", error);
    if (r->type == ONNXSIZE_TYPE_STRING)
        return malformed(r, "strings have no raw form", error);
    if (field != ONS_TENSOR_RAW && field != type.field)
        return malformed(r, "its data is in the wrong field for its type", error);
    if (!ons_type_size(r->type, r->dims.items, r->dims.count, &elements, &r->bytes))
        return malformed(r, "its shape is negative or too large", error);
    if (!type.bits)
        r->bytes = raw_size ? raw_size : elements > 0;
    r->values = field == ONS_TENSOR_RAW ? 0 : ons_type_values(r->type, elements);
    return ONNXSIZE_OK;
}

/* Prepares for `size` bytes of data in `field`. The first time, asks the caller for room. */
static onnxsize_status begin_data(reading *r, uint32_t field, uint64_t size, onnxsize_error *error)
{
    const bool raw = field == ONS_TENSOR_RAW;
    if (!r->data_field)
        ONS_TRY(size_data(r, field, size, error));
    else if (r->data_field != field)
        return malformed(r, "it has data in two fields", error);
    if (raw && size != r->bytes)
        return mismatch(r, size, r->bytes, "bytes", error);
    if (r->data_field)
        return ONNXSIZE_OK;
    /* Each value takes a byte at least, and the first may have been taken already. */
    ONS_TRY(ons_stream_input_expect(&r->in, r->values ? r->values - 1 : 0, error));
    if (r->bytes > SIZE_MAX)
        return ONS_NO_MEMORY(error);
    const onnxsize_tensor tensor = {
        .struct_size = sizeof tensor,
        .type = r->type,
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
    r->data_field = field;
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
    const ons_type type = ons_type_of(r->type);
    const unsigned bits = ons_type_values_unpacked(r->type) ? type.bits : type.unit * BYTE_BITS;
    const uint64_t first = r->stored++ * bits;
    const unsigned shift = first % BYTE_BITS;
    uint8_t *out = r->data + first / BYTE_BITS;
    if (bits < BYTE_BITS)
        value = (value & ((1U << bits) - 1)) << shift | (shift ? *out : 0U);
    for (unsigned done = 0; done < shift + bits; done += BYTE_BITS)
        *out++ = (uint8_t)(value >> done);
    return ONNXSIZE_OK;
}

/* Stores at once the varints before `end` that have been read ahead whole. */
static void store_ahead(reading *r, uint64_t end)
{
    ons_view *ahead = &r->in.ahead;
    if (r->stored == r->values || !ahead->size || ons_type_values_unpacked(r->type))
        return;
    const size_t unit = ons_type_of(r->type).unit;
    ons_view run = {ahead->data, ons_clamp(end - ons_stream_input_offset(&r->in), ahead->size)};
    r->stored += ons_varints_decode(&run, r->data + r->stored * unit,
                                    ons_clamp(r->values - r->stored, run.size), unit);
    *ahead = (ons_view){run.data, ahead->size - (size_t)(run.data - ahead->data)};
}

/* One varint, `value`, or the `size` bytes of a packed run or a fixed number. */
static onnxsize_status take_values(reading *r, uint32_t field, uint64_t size, uint64_t value,
                                   onnxsize_error *error)
{
    ONS_TRY(begin_data(r, field, size, error));
    const size_t unit = ons_type_of(r->type).unit;
    if (ons_typed_wire(field) != ONS_VARINT) {
        if (size % unit)
            return malformed(r, "a run of numbers ends inside one", error);
        ONS_TRY(check_room(r, size / unit, error));
        uint8_t *out = r->data + r->stored * unit;
        r->stored += size / unit;
        return ons_stream_input_take(&r->in, out, size, error);
    }
    const uint64_t end = ons_stream_input_offset(&r->in) + size;
    do {
        if (size)
            ONS_TRY(take_varint(r, end, &value, error));
        ONS_TRY(store(r, value, error));
        store_ahead(r, end);
    } while (ons_stream_input_offset(&r->in) < end);
    return ONNXSIZE_OK;
}

/* The `size` bytes that remain of a field, and a varint's `value`. As in protobuf, a field with the
 * wrong wire type is an unknown one. */
static onnxsize_status take_content(reading *r, uint32_t field, unsigned wire, uint64_t size,
                                    uint64_t value, onnxsize_error *error)
{
    const bool varint = wire == ONS_VARINT;
    const bool delimited = wire == ONS_DELIMITED;
    const uint64_t end = ons_stream_input_offset(&r->in) + size;
    switch (field) {
    case ONS_TENSOR_DIMS:
    case ONS_TENSOR_TYPE:
        if (!varint && !(delimited && size && field == ONS_TENSOR_DIMS))
            break;
        if (r->data_field)
            return malformed(r, "its type or shape follows its data", error);
        if (field == ONS_TENSOR_TYPE) {
            r->type = (int32_t)(uint32_t)value;
            break;
        }
        do {
            if (size)
                ONS_TRY(take_varint(r, end, &value, error));
            ONS_TRY(push(r, &r->dims, value, error));
        } while (ons_stream_input_offset(&r->in) < end);
        return ONNXSIZE_OK;
    case ONS_TENSOR_NAME:
        if (delimited)
            return take_name(r, size, error);
        break;
    case ONS_TENSOR_RAW:
        if (!delimited)
            break;
        ONS_TRY(begin_data(r, field, size, error));
        return ons_stream_input_take(&r->in, r->data, size, error);
    case ONS_TENSOR_FLOATS:
    case ONS_TENSOR_INT32S:
    case ONS_TENSOR_INT64S:
    case ONS_TENSOR_DOUBLES:
    case ONS_TENSOR_UINT64S:
        if (delimited ? size > 0 : wire == ons_typed_wire(field))
            return take_values(r, field, size, value, error);
        break;
    case ONS_TENSOR_SEGMENT:
        if (delimited)
            return malformed(r, "it is only a segment of a tensor", error);
        break;
    case ONS_TENSOR_LOCATION:
        if (varint && value <= ONS_LOCATION_EXTERNAL)
            r->location = value;
        break;
    default:
        break;
    }
    return ons_stream_input_take(&r->in, NULL, size, error);
}

static onnxsize_status take_field(reading *r, onnxsize_error *error)
{
    uint64_t tag = 0;
    uint64_t value = 0;
    ONS_TRY(take_varint(r, ONNXSIZE_NONE, &tag, error));
    const unsigned wire = tag & WIRE_MASK;
    const uint32_t field = (uint32_t)(tag >> WIRE_BITS);
    if (!field || tag > UINT32_MAX || wire > ONS_FIXED32 ||
        (wire == ONS_GROUP_END &&
         (!r->groups.count || r->groups.items[--r->groups.count] != field)))
        return malformed(r, "a field has no valid tag", error);
    if (wire == ONS_VARINT || wire == ONS_DELIMITED)
        ONS_TRY(take_varint(r, ONNXSIZE_NONE, &value, error));
    const uint64_t size = wire == ONS_DELIMITED ? value
                          : wire == ONS_FIXED32 ? sizeof(uint32_t)
                          : wire == ONS_FIXED64 ? sizeof(uint64_t)
                                                : 0;
    if (size > ONS_MAX_BYTES)
        return malformed(r, "a field is impossibly long", error);
    ONS_TRY(ons_stream_input_expect(&r->in, size, error));
    if (wire == ONS_GROUP)
        return push(r, &r->groups, field, error);
    return take_content(r, r->groups.count ? 0 : field, wire, size, value, error);
}

static onnxsize_status take_tensor(reading *r, onnxsize_error *error)
{
    for (;;) {
        ONS_TRY(ons_stream_input_peek(&r->in, error));
        if (!r->in.ahead.size)
            break;
        ONS_TRY(take_field(r, error));
    }
    if (r->groups.count)
        return malformed(r, "a group does not end", error);
    if (r->location == ONS_LOCATION_EXTERNAL)
        return ONS_FAIL(error, ONNXSIZE_ERROR_NO_DATA,
                        "the TensorProto only refers to its data; open it as a model to read that");
    if (!r->data_field)
        return begin_data(r, ONS_TENSOR_RAW, 0, error);
    if (r->stored != r->values)
        return mismatch(r, r->stored, r->values, "values", error);
    to_host_order(r->type, r->data, r->bytes);
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_stream_read_proto(uint64_t size, onnxsize_reserve_fn reserve,
                                           onnxsize_read_fn read, void *user,
                                           const onnxsize_write_options *options,
                                           onnxsize_error *error)
{
    if (!reserve || !read)
        return ONS_NULL_ARGUMENT(error);
    reading r = {.reserve = reserve};
    ONS_TRY(ons_stream_input_init(&r.in, size, read, user, options, error));
    r.heap = ons_heap(r.in.options.allocator);
    const onnxsize_status status = take_tensor(&r, error);
    if (r.name.count)
        ons_about_tensor(status, (ons_text){r.name.items, r.name.count}, error);
    ons_free(&r.heap, r.dims.items);
    ons_free(&r.heap, r.groups.items);
    ons_free(&r.heap, r.name.items);
    return status;
}
