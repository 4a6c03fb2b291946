/* Creating a builder, and finishing it: its bytes are opened as a model, and then the payloads that
 * were not copied into them are bound. */
#include "builder/builder.h"

#include "base/abi.h"
#include "builder/marks.h"
#include "model/model.h"
#include "schema/fields.h"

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
    ons_link *marks = NULL;
    if (!ons_draft_finish(&builder->draft, &skeleton, &marks))
        return ONS_NO_MEMORY(error);
    ONS_TRY(open_skeleton(&builder->heap, &skeleton, model, error));
    return ons_marks_bind(*model, marks, error);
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
