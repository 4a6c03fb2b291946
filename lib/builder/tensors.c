/* The builder's tensors, and creating and finishing a builder. Finishing opens the bytes that it
 * has written as a model, and binds the payloads that were not copied into them. */
#include "builder/builder.h"

#include "base/abi.h"
#include "data/payload_reader.h"
#include "model/model.h"
#include "schema/fields.h"
#include "schema/tensor_encode.h"
#include "schema/types.h"

/* What to bind at the end. Marks come out of the draft in the order of the model's tensors. */
typedef struct mark {
    ons_link link;
    /* One tensor's raw bytes; with a `count` of 0, one tensor's payload; or NULL, for `count`
     * tensors in a row that need no binding. */
    const void *pointer;
    size_t count;
} mark;

static void mark_tensor(ons_draft *draft, uint32_t field, const void *pointer, size_t count)
{
    ons_chain *marks = ons_draft_marks(draft, field);
    mark *last = (mark *)marks->last;
    if (!pointer && last && !last->pointer) {
        last->count += count;
        return;
    }
    last = ons_arena_allocate(draft->heap, &draft->arena, sizeof *last);
    if (!last) {
        draft->failed = true;
        return;
    }
    *last = (mark){.pointer = pointer, .count = count};
    ons_chain_append(marks, &last->link);
}

static void mark_payload(ons_draft *draft, uint32_t field, const onnxsize_payload *payload)
{
    const onnxsize_payload *kept = ons_payload_keep(draft->heap, &draft->arena, payload);
    draft->failed |= !kept;
    mark_tensor(draft, field, kept, 0);
}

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
                                     const onnxsize_payload *payload, bool with_bytes,
                                     onnxsize_error *error)
{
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
    return ons_payload_reader_copy(draft->heap, payload, raw, error);
}

static onnxsize_status add_tensor(ons_draft *draft, uint32_t field, const char *name,
                                  const onnxsize_payload *theirs, onnxsize_error *error)
{
    onnxsize_payload payload = {0};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, &payload, theirs, "onnxsize_builder_tensor", error));
    if (payload.type == ONNXSIZE_TYPE_UNDEFINED || payload.type == ONNXSIZE_TYPE_STRING)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s",
                        payload.type ? "strings go in onnxsize_builder_begin_strings"
                                     : "the payload must state a type and a shape");
    ons_payload settled;
    ONS_TRY(ons_payload_in(&settled, &payload, NULL, error));
    const uint64_t size = settled.payload.size;
    const bool has_bytes = ons_payload_has_bytes(&payload);
    /* A tensor with no elements is whole as it is, and protobuf's writers give it raw_data too. */
    const bool whole = (!size && ons_type_of(payload.type)->bits) ||
                       (has_bytes && payload.flags & ONNXSIZE_PAYLOAD_COPY);
    ONS_TRY(encode_tensor(draft, field, name ? ons_text_of(name) : (ons_text){0}, &settled.payload,
                          whole, error));
    payload.source = settled.payload.source; /* of this release's size, so it can be copied */
    if (whole || !has_bytes)
        mark_tensor(draft, field, NULL, 1);
    else if (ons_type_of(payload.type)->bits && ons_payload_is_pointer(&settled.payload))
        mark_tensor(draft, field, payload.data, 1);
    else
        mark_payload(draft, field, &payload);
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

/* Adds a shape to the part just begun, and gives its elements. */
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
        mark_tensor(&builder->draft, field, NULL, 1);
    ons_message *strings = ons_builder_begin(builder, field, ONS_PART_STRINGS);
    if (!strings)
        return;
    ons_draft_number(&builder->draft, ONS_TENSOR_TYPE, ONNXSIZE_TYPE_STRING);
    ons_draft_text(&builder->draft, ONS_TENSOR_NAME, name);
    strings->strings_due = add_dims(builder, ONS_TENSOR_DIMS, dims, rank);
}

onnxsize_status onnxsize_builder_create(int64_t ir_version, const onnxsize_allocator *allocator,
                                        onnxsize_builder **builder, onnxsize_error *error)
{
    if (!builder)
        return ONS_NULL_ARGUMENT(error);
    *builder = NULL;
    ONS_TRY(ons_check_option(ir_version > 0, "ir_version", error));
    const onnxsize_allocator heap = ons_heap(allocator);
    onnxsize_builder *made = ons_allocate_zeroed(&heap, 1, sizeof *made);
    if (!made)
        return ONS_NO_MEMORY(error);
    made->heap = heap;
    made->draft.heap = &made->heap;
    if (!ons_draft_open(&made->draft, 0)) {
        onnxsize_builder_free(made);
        return ONS_NO_MEMORY(error);
    }
    ons_draft_number(&made->draft, ONS_MODEL_IR_VERSION, ir_version);
    *builder = made;
    return ONNXSIZE_OK;
}

/* Opens the skeleton, which then belongs to the model, or frees it. */
static onnxsize_status open_skeleton(const onnxsize_allocator *heap, const ons_bytes *skeleton,
                                     onnxsize_model **model, onnxsize_error *error)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    /* These limits are meant for untrusted input, and the caller made this model. */
    options.max_depth = UINT32_MAX;
    options.max_tensors = UINT64_MAX;
    options.allocator = heap;
    const onnxsize_status status =
        onnxsize_model_open_memory(skeleton->items, skeleton->count, &options, model, error);
    if (status == ONNXSIZE_OK)
        ons_model_own_source(*model, skeleton->items, ons_free);
    else
        ons_free(heap, skeleton->items);
    return status;
}

static onnxsize_status bind_marks(onnxsize_model *model, const ons_link *link,
                                  onnxsize_error *error)
{
    for (size_t index = 0; link; link = link->next) {
        const mark *tensor = (const mark *)link;
        if (!tensor->count)
            ONS_TRY(onnxsize_model_bind_at(model, index++, tensor->pointer, error));
        else if (tensor->pointer)
            ons_model_set_pointer(model, index, tensor->pointer);
        index += tensor->count;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status make_model(onnxsize_builder *builder, onnxsize_model **model)
{
    onnxsize_error *error = &builder->error;
    if (!ons_builder_enter(builder, "onnxsize_builder_finish"))
        return error->status ? error->status : ONS_NO_MEMORY(error);
    if (builder->draft.open.count > 1)
        ons_builder_fail(builder, "that is still open; each begin needs its onnxsize_builder_end");
    if (error->status || !ons_builder_complete(builder))
        return error->status;
    ons_bytes skeleton;
    ons_link *link = NULL;
    if (!ons_draft_finish(&builder->draft, &skeleton, &link))
        return ONS_NO_MEMORY(error);
    ONS_TRY(open_skeleton(&builder->heap, &skeleton, model, error));
    return bind_marks(*model, link, error);
}

onnxsize_status onnxsize_builder_finish(onnxsize_builder *builder, onnxsize_model **model,
                                        onnxsize_error *error)
{
    if (model)
        *model = NULL;
    if (!builder || !model)
        return ONS_NULL_ARGUMENT(error);
    const onnxsize_status status = make_model(builder, model);
    ons_draft_free(&builder->draft);
    if (status == ONNXSIZE_OK) {
        ons_error_set(&builder->error, ONNXSIZE_ERROR_ARGUMENT,
                      "this builder has given its model; create another for the next");
        return ONNXSIZE_OK;
    }
    onnxsize_model_free(*model);
    *model = NULL;
    if (error)
        *error = builder->error;
    return status;
}

void onnxsize_builder_free(onnxsize_builder *builder)
{
    if (!builder)
        return;
    const onnxsize_allocator heap = builder->heap;
    ons_draft_free(&builder->draft);
    ons_free(&heap, builder);
}
