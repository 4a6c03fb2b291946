/* From a TensorProto's fields to its storage, its size and its defect. */
#include "schema/tensor_rules.h"

#include "schema/fields.h"
#include "schema/messages.h"
#include "schema/types.h"

enum {
    TYPED_FIELDS = 1 << ONS_TENSOR_FLOATS | 1 << ONS_TENSOR_INT32S | 1 << ONS_TENSOR_STRINGS |
                   1 << ONS_TENSOR_INT64S | 1 << ONS_TENSOR_DOUBLES | 1 << ONS_TENSOR_UINT64S,
    DATA_FIELDS =
        TYPED_FIELDS | 1 << ONS_TENSOR_RAW | 1 << ONS_TENSOR_EXTERNAL | 1 << ONS_TENSOR_LOCATION
};

/* Protobuf reads an enum as 32 bits, and keeps a value that it lacks as an unknown field. */
static bool is_unknown_location(const ons_field *field)
{
    return field->number == ONS_TENSOR_LOCATION && (uint32_t)field->value > ONS_LOCATION_EXTERNAL;
}

int ons_tensor_field_role(const ons_field *field)
{
    if (!ons_field_rule(ONS_TENSOR, field->number, field->wire) || is_unknown_location(field))
        return ONS_FIELD_UNKNOWN;
    return DATA_FIELDS >> field->number & 1 ? ONS_FIELD_DATA : ONS_FIELD_KEPT;
}

bool ons_repeats_type(ons_last_type *last, const ons_field *field)
{
    if (field->number != ONS_TENSOR_TYPE || field->wire != ONS_VARINT)
        return false;
    const bool repeats = last->known && last->value == field->value;
    *last = (ons_last_type){true, field->value};
    return repeats;
}

/* Notes a field that repeats the data_type. A single such field is kept like any other. If there
 * are two or more, they are padding, and none of them counts as kept. */
static void note_repeat(ons_tensor_fields *fields, uint64_t size)
{
    if (!fields->first_repeat) {
        fields->first_repeat = size;
        return;
    }
    fields->kept -= fields->flags & ONS_PADDED ? size : size + fields->first_repeat;
    fields->flags |= ONS_PADDED;
}

onnxsize_status ons_tensor_note(ons_tensor_fields *fields, const ons_field *field, uint8_t number,
                                onnxsize_error *error)
{
    number = is_unknown_location(field) ? 0 : number;
    if (!(DATA_FIELDS >> number & 1))
        fields->kept += field->end - field->start;
    if (number == ONS_TENSOR_TYPE) {
        fields->type = (int32_t)(uint32_t)field->value;
        if (ons_repeats_type(&fields->last_type, field))
            note_repeat(fields, field->end - field->start);
    } else if (number == ONS_TENSOR_RAW) {
        fields->raw_offset = field->offset;
        fields->raw_size = field->value;
    } else if (number == ONS_TENSOR_LOCATION) {
        fields->external = (uint32_t)field->value == ONS_LOCATION_EXTERNAL;
    } else if (TYPED_FIELDS >> number & 1) {
        const uint64_t size = field->end - field->offset;
        const uint8_t wire = ons_typed_wire(number);
        if (ons_splits_a_value(wire, size))
            return ons_malformed(field->start, ONS_SPLIT_VALUE, error);
        if (!size && wire != ONS_DELIMITED)
            return ONNXSIZE_OK;
        if (!fields->typed_runs++) {
            fields->typed_start = field->start;
            fields->typed_offset = field->offset;
        }
        fields->typed_bytes += size;
    }
    fields->numbers |= UINT32_C(1) << number;
    return ONNXSIZE_OK;
}

static uint8_t found(ons_verdict *verdict, uint8_t defect, uint64_t figure)
{
    verdict->offset = figure;
    return defect;
}

/* Each judge_* function fills in the verdict, and returns its defect. */
static uint8_t judge_inline(const ons_tensor_fields *fields, uint64_t elements, ons_type type,
                            ons_verdict *verdict)
{
    const bool strings = fields->type == ONNXSIZE_TYPE_STRING;
    const bool sized = !(verdict->flags & ONS_UNSIZED);
    if (fields->raw_size && fields->typed_runs)
        return ONS_TWO_PLACES;
    if (strings || !sized)
        verdict->bytes = fields->raw_size + fields->typed_bytes;
    if (!fields->typed_runs) {
        const bool missing = sized && elements && !fields->raw_size;
        verdict->storage = missing ? ONNXSIZE_STORAGE_MISSING : ONNXSIZE_STORAGE_RAW;
        verdict->offset = fields->raw_offset;
        if (fields->raw_size && strings)
            return ONS_WRONG_FIELD;
        if (!missing && fields->raw_size != verdict->bytes)
            return found(verdict, ONS_WRONG_LENGTH, fields->raw_size);
        return ONS_SOUND;
    }
    verdict->storage = ONNXSIZE_STORAGE_TYPED;
    verdict->offset = fields->typed_start;
    verdict->flags |= fields->numbers >> ONS_TENSOR_RAW & 1 && !strings ? ONS_EMPTY_RAW : 0;
    if (!sized)
        return ONS_SOUND;
    if ((fields->numbers & TYPED_FIELDS) != UINT32_C(1) << type.field)
        return ONS_WRONG_FIELD;
    if (ons_typed_wire(type.field) == ONS_VARINT)
        return ONS_SOUND;
    const uint64_t values = strings ? fields->typed_runs : fields->typed_bytes / type.unit;
    if (values != ons_type_values(fields->type, elements))
        return found(verdict, ONS_WRONG_COUNT, values);
    if (!strings && fields->typed_runs == 1) {
        verdict->flags |= ONS_VERBATIM;
        verdict->offset = fields->typed_offset;
    }
    return ONS_SOUND;
}

static uint8_t judge_reference(const ons_tensor_fields *fields, uint64_t elements,
                               ons_verdict *verdict)
{
    const bool address = fields->location == ONNXSIZE_STORAGE_MEMORY;
    verdict->storage = fields->location;
    verdict->flags |= fields->flags & ONS_STATES_LENGTH && !fields->length ? ONS_ZERO_LENGTH : 0;
    verdict->flags |= fields->raw_size ? ONS_ALSO_RAW : 0;
    verdict->offset = fields->offset;
    if (fields->length > ONS_MAX_BYTES ||
        fields->offset > (address ? ONS_NOT_A_NUMBER - 1 : ONS_MAX_BYTES))
        return ONS_BAD_RANGE;
    if (verdict->flags & ONS_UNSIZED)
        verdict->bytes = fields->length;
    if (fields->typed_runs || (fields->raw_size && (address || fields->raw_size != verdict->bytes)))
        return ONS_TWO_PLACES;
    if (fields->type == ONNXSIZE_TYPE_STRING || verdict->flags & ONS_SPLIT)
        return ONS_CANNOT_REFER;
    if (!fields->location)
        return ONS_NO_LOCATION;
    if (verdict->flags & ONS_UNSIZED)
        return fields->length || !elements ? ONS_SOUND : ONS_NO_LENGTH;
    if (fields->length && fields->length != verdict->bytes)
        return found(verdict, ONS_WRONG_LENGTH, fields->length);
    return ONS_SOUND;
}

ons_verdict ons_tensor_judge(const ons_tensor_fields *fields, uint64_t elements, uint64_t bytes)
{
    const ons_type type = *ons_type_of(fields->type);
    ons_verdict verdict = {.bytes = bytes, .flags = fields->flags};
    verdict.flags |= !type.field || fields->numbers >> ONS_TENSOR_SEGMENT & 1 ? ONS_UNSIZED : 0;
    verdict.defect = fields->external ? judge_reference(fields, elements, &verdict)
                                      : judge_inline(fields, elements, type, &verdict);
    return verdict;
}
