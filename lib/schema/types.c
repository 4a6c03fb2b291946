/* The table of element types. */
#include "schema/types.h"

#include "schema/fields.h"
#include "wire/cursor.h"

typedef struct type_row {
    ons_type type;
    char name[17];
    char safetensors_name[12]; /* empty if that format lacks the type, or packs it its own way */
} type_row;

static const type_row element_types[] = {
    [ONNXSIZE_TYPE_UNDEFINED] = {{0, 0, 0}, "undefined", ""},
    [ONNXSIZE_TYPE_FLOAT] = {{32, ONS_TENSOR_FLOATS, 4}, "float", "F32"},
    [ONNXSIZE_TYPE_UINT8] = {{8, ONS_TENSOR_INT32S, 1}, "uint8", "U8"},
    [ONNXSIZE_TYPE_INT8] = {{8, ONS_TENSOR_INT32S, 1}, "int8", "I8"},
    [ONNXSIZE_TYPE_UINT16] = {{16, ONS_TENSOR_INT32S, 2}, "uint16", "U16"},
    [ONNXSIZE_TYPE_INT16] = {{16, ONS_TENSOR_INT32S, 2}, "int16", "I16"},
    [ONNXSIZE_TYPE_INT32] = {{32, ONS_TENSOR_INT32S, 4}, "int32", "I32"},
    [ONNXSIZE_TYPE_INT64] = {{64, ONS_TENSOR_INT64S, 8}, "int64", "I64"},
    [ONNXSIZE_TYPE_STRING] = {{0, ONS_TENSOR_STRINGS, 0}, "string", ""},
    [ONNXSIZE_TYPE_BOOL] = {{8, ONS_TENSOR_INT32S, 1}, "bool", "BOOL"},
    [ONNXSIZE_TYPE_FLOAT16] = {{16, ONS_TENSOR_INT32S, 2}, "float16", "F16"},
    [ONNXSIZE_TYPE_DOUBLE] = {{64, ONS_TENSOR_DOUBLES, 8}, "double", "F64"},
    [ONNXSIZE_TYPE_UINT32] = {{32, ONS_TENSOR_UINT64S, 4}, "uint32", "U32"},
    [ONNXSIZE_TYPE_UINT64] = {{64, ONS_TENSOR_UINT64S, 8}, "uint64", "U64"},
    [ONNXSIZE_TYPE_COMPLEX64] = {{64, ONS_TENSOR_FLOATS, 4}, "complex64", "C64"},
    [ONNXSIZE_TYPE_COMPLEX128] = {{128, ONS_TENSOR_DOUBLES, 8}, "complex128", ""},
    [ONNXSIZE_TYPE_BFLOAT16] = {{16, ONS_TENSOR_INT32S, 2}, "bfloat16", "BF16"},
    [ONNXSIZE_TYPE_FLOAT8E4M3FN] = {{8, ONS_TENSOR_INT32S, 1}, "float8e4m3fn", "F8_E4M3"},
    [ONNXSIZE_TYPE_FLOAT8E4M3FNUZ] = {{8, ONS_TENSOR_INT32S, 1}, "float8e4m3fnuz", "F8_E4M3FNUZ"},
    [ONNXSIZE_TYPE_FLOAT8E5M2] = {{8, ONS_TENSOR_INT32S, 1}, "float8e5m2", "F8_E5M2"},
    [ONNXSIZE_TYPE_FLOAT8E5M2FNUZ] = {{8, ONS_TENSOR_INT32S, 1}, "float8e5m2fnuz", "F8_E5M2FNUZ"},
    [ONNXSIZE_TYPE_UINT4] = {{4, ONS_TENSOR_INT32S, 1}, "uint4", ""},
    [ONNXSIZE_TYPE_INT4] = {{4, ONS_TENSOR_INT32S, 1}, "int4", ""},
    [ONNXSIZE_TYPE_FLOAT4E2M1] = {{4, ONS_TENSOR_INT32S, 1}, "float4e2m1", ""},
    [ONNXSIZE_TYPE_FLOAT8E8M0] = {{8, ONS_TENSOR_INT32S, 1}, "float8e8m0", "F8_E8M0"},
    [ONNXSIZE_TYPE_UINT2] = {{2, ONS_TENSOR_INT32S, 1}, "uint2", ""},
    [ONNXSIZE_TYPE_INT2] = {{2, ONS_TENSOR_INT32S, 1}, "int2", ""},
    [ONNXSIZE_TYPE_FLOAT6E2M3] = {{6, ONS_TENSOR_INT32S, 1}, "float6e2m3", ""},
    [ONNXSIZE_TYPE_FLOAT6E3M2] = {{6, ONS_TENSOR_INT32S, 1}, "float6e3m2", ""},
};

_Static_assert(ONS_LENGTH(element_types) <= ONS_MOST_TYPES, "raise ONS_MOST_TYPES");

static const type_row *row_of(int32_t type)
{
    return &element_types[(uint32_t)type < ONS_LENGTH(element_types) ? type : 0];
}

const ons_type *ons_type_of(int32_t type)
{
    return &row_of(type)->type;
}

uint32_t onnxsize_type_bits(int32_t type)
{
    return ons_type_of(type)->bits;
}

const char *ons_type_known_name(int32_t type)
{
    return !type || ons_type_of(type)->field ? row_of(type)->name : NULL;
}

const char *ons_type_name(int32_t type)
{
    const char *name = ons_type_known_name(type);
    return name ? name : "unknown";
}

const char *ons_type_safetensors_name(int32_t type)
{
    const char *name = row_of(type)->safetensors_name;
    return *name ? name : NULL;
}

static uint64_t raw_bytes(ons_type type, uint64_t elements)
{
    return type.bits < 8 ? (elements * type.bits + 7) / 8 : elements * (type.bits / 8U);
}

bool ons_type_size(int32_t type, const int64_t *dims, size_t rank, uint64_t *elements,
                   uint64_t *bytes)
{
    /* A count that would overflow is held at this cap, since a later dimension of 0 may still make
     * it 0. Below the cap, the bytes stay within 64 bits. */
    const uint64_t too_many = ONS_MAX_BYTES;
    uint64_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        const uint64_t dim = (uint64_t)dims[i];
        if (dims[i] < 0)
            return false;
        const bool may_overflow = (count | dim) >> 30 && dim;
        count = may_overflow && count > too_many / dim ? too_many : count * dim;
    }
    *elements = count;
    *bytes = raw_bytes(*ons_type_of(type), count);
    return count < too_many && *bytes <= ONS_MAX_BYTES;
}

bool ons_type_values_unpacked(int32_t type)
{
    /* 2-bit and 4-bit elements fill a byte exactly, and each value holds such a byte. */
    return ons_type_of(type)->bits == 6;
}

uint64_t ons_type_values(int32_t type, uint64_t elements)
{
    const ons_type info = *ons_type_of(type);
    if (!info.unit || ons_type_values_unpacked(type))
        return elements;
    return raw_bytes(info, elements) / info.unit;
}

uint8_t ons_typed_wire(uint32_t field)
{
    return field == ONS_TENSOR_FLOATS    ? ONS_FIXED32
           : field == ONS_TENSOR_DOUBLES ? ONS_FIXED64
           : field == ONS_TENSOR_STRINGS ? ONS_DELIMITED
                                         : ONS_VARINT;
}
