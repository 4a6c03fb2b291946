/* The builder's calls for tensors: dense, sparse and of strings. */
#include "builder/builder.h"

#include "base/abi.h"
#include "builder/marks.h"
#include "data/payload_reader.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"
#include "schema/types.h"

/* Whether a tensor that is added now is a graph's initializer, or the values of one. */
static bool needs_name(const ons_draft *draft)
{
    const ons_message *top = ons_draft_top(draft);
    if (top->part == ONS_PART_SPARSE && !ons_message_has(top, ONS_SPARSE_VALUES))
        top--;
    return top->part == ONS_PART_GRAPH;
}

static uint32_t place_tensor(onnxsize_builder *builder, const char *call, const char *name,
                             bool given)
{
    const uint32_t field = ons_builder_place(builder, call, ONS_ITEM_TENSOR, 1, given);
    if (!field || (name && *name) || !needs_name(&builder->draft))
        return field;
    ons_builder_fail(builder, "an initializer needs a name");
    return 0;
}

/* Writes a tensor straight into its field, since its size is known. */
static onnxsize_status encode_tensor(ons_draft *draft, uint32_t field, ons_text name,
                                     const ons_payload *settled, bool with_bytes,
                                     onnxsize_error *error)
{
    const onnxsize_payload *payload = &settled->payload;
    ons_encoder *encoder = ons_draft_field(draft, field);
    const uint64_t size = ons_tensor_head_size(payload->type, payload->dims, payload->rank, name) +
                          (with_bytes ? ons_field_size(ONS_TENSOR_RAW, payload->size) : 0);
    ons_draft_encode(draft, encoder, field, true, size, NULL);
    for (size_t i = 0; i < payload->rank; i++)
        ons_draft_encode(draft, encoder, ONS_TENSOR_DIMS, false, (uint64_t)payload->dims[i], NULL);
    ons_draft_encode(draft, encoder, ONS_TENSOR_TYPE, false, (uint64_t)(int64_t)payload->type,
                     NULL);
    if (name.data)
        ons_draft_encode(draft, encoder, ONS_TENSOR_NAME, true, name.size, name.data);
    if (!with_bytes)
        return ONNXSIZE_OK;
    ons_draft_encode(draft, encoder, ONS_TENSOR_RAW, true, payload->size, NULL);
    if (encoder->failed || !ONS_RESERVE(draft->heap, encoder->bytes, payload->size))
        return ONS_NO_MEMORY(error);
    char *raw = encoder->bytes.items + encoder->bytes.count;
    encoder->bytes.count += (size_t)payload->size;
    return ons_payload_copy(draft->heap, settled, raw, error);
}

static onnxsize_status add_tensor(ons_draft *draft, uint32_t field, const char *name,
                                  const onnxsize_payload *theirs, onnxsize_error *error)
{
    const ons_caller caller = {.call = "onnxsize_builder_tensor"};
    onnxsize_payload payload = {0};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, &payload, theirs, caller.call, error));
    if (payload.type == ONNXSIZE_TYPE_UNDEFINED || payload.type == ONNXSIZE_TYPE_STRING)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s",
                        payload.type ? "strings go in onnxsize_builder_begin_strings"
                                     : "the payload must state a type and a shape");
    ons_payload settled;
    ONS_TRY(ons_payload_settle(&settled, &payload, NULL, &caller, error));
    const uint64_t size = settled.payload.size;
    const bool has_bytes = ons_payload_has_bytes(&payload);
    /* A tensor with no elements needs no binding. It gets an empty raw_data, as protobuf's writers
     * give it. */
    const bool whole = (!size && ons_type_of(payload.type)->bits) ||
                       (has_bytes && payload.flags & ONNXSIZE_PAYLOAD_COPY);
    ONS_TRY(encode_tensor(draft, field, name ? ons_text_of(name) : (ons_text){0}, &settled, whole,
                          error));
    payload.source = settled.payload.source; /* of this release's size, so it can be copied */
    if (whole || !has_bytes)
        ons_mark_unbound(draft, field);
    else if (ons_type_of(payload.type)->bits && ons_payload_is_in_memory(&settled))
        ons_mark_raw(draft, field, payload.data);
    else
        ons_mark_payload(draft, field, &payload);
    return ONNXSIZE_OK;
}

void onnxsize_builder_tensor(onnxsize_builder *builder, const char *name,
                             const onnxsize_payload *payload)
{
    const uint32_t field = place_tensor(builder, __func__, name, payload);
    if (!field || add_tensor(&builder->draft, field, name, payload, &builder->error) == ONNXSIZE_OK)
        return;
    if (name)
        ons_about_tensor(builder->error.status, ons_text_of(name), &builder->error);
    ons_builder_say_where(builder);
}

/* Adds a shape to the part just begun, and returns its number of elements. */
static uint64_t add_dims(onnxsize_builder *builder, uint32_t field, const int64_t *dims,
                         size_t rank)
{
    uint64_t elements = 0;
    uint64_t bytes = 0;
    if (!ons_type_size(ONNXSIZE_TYPE_STRING, dims, rank, &elements, &bytes))
        ons_builder_fail(builder, "its shape is negative or too large");
    for (size_t i = 0; i < rank; i++)
        ons_draft_number(&builder->draft, field, dims[i]);
    return elements;
}

void onnxsize_builder_begin_sparse(onnxsize_builder *builder, const int64_t *dims, size_t rank)
{
    const uint32_t field = ons_builder_place(builder, __func__, ONS_ITEM_SPARSE, 1, dims || !rank);
    if (ons_builder_begin(builder, field, ONS_PART_SPARSE))
        add_dims(builder, ONS_SPARSE_DIMS, dims, rank);
}

void onnxsize_builder_begin_strings(onnxsize_builder *builder, const char *name,
                                    const int64_t *dims, size_t rank)
{
    const uint32_t field = place_tensor(builder, __func__, name, dims || !rank);
    if (field)
        ons_mark_unbound(&builder->draft, field);
    ons_message *strings = ons_builder_begin(builder, field, ONS_PART_STRINGS);
    if (!strings)
        return;
    ons_draft_number(&builder->draft, ONS_TENSOR_TYPE, ONNXSIZE_TYPE_STRING);
    ons_draft_text(&builder->draft, ONS_TENSOR_NAME, name);
    strings->strings_due = add_dims(builder, ONS_TENSOR_DIMS, dims, rank);
}
