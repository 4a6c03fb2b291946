/* Committing a model. The planner is given a draft of it in which the added tensors no longer refer
 * to a file, and is told where they lie, so it can leave each there or bring it inline. Until the
 * store is given the plan, a failure changes nothing, and the caller may commit again. */
#include "base/abi.h"
#include "model/bind.h"
#include "plan/create.h"
#include "writer/match.h"

/* The `user` of a source that reads one of the store's outputs back. */
typedef struct written_file {
    const ons_store *store;
    uint32_t output;
} written_file;

typedef struct commit_state {
    onnxsize_writer *writer;
    const onnxsize_model *model;
    const ons_added **added; /* by tensor; NULL if it was not */
    ons_slot *slots;         /* by tensor: where it was written */
    written_file *files;     /* by output */
    onnxsize_model draft;
    onnxsize_error *error;
} commit_state;

static int32_t read_written(void *user, uint64_t offset, void *buffer, size_t *size)
{
    const written_file *file = user;
    return file->store->read(file->store->user, file->output, offset, buffer, size);
}

/* Tells the planner where each added tensor lies. None is read while planning, so until then they
 * share one binding with no bytes, which spares a large model an allocation for each. */
static onnxsize_status mark_added(commit_state *c)
{
    const onnxsize_payload nothing = {.struct_size = sizeof nothing};
    ons_binding *unread = NULL;
    for (size_t i = 0; i < c->model->tensors.count; i++) {
        const ons_tensor *tensor = &c->model->tensors.items[i];
        const ons_added *added = c->added[i];
        c->slots[i] = added ? (ons_slot){.offset = added->offset, .output = added->output}
                            : (ons_slot){.output = ONS_NONE};
        if (added)
            ONS_TRY(ons_model_bind_unread(&c->draft, i, &unread, c->error));
        else if (tensor->storage == ONNXSIZE_STORAGE_EXTERNAL && !tensor->bytes &&
                 !tensor->defect && !(tensor->flags & ONS_UNSIZED))
            ONS_TRY(onnxsize_model_bind_at(&c->draft, i, &nothing, c->error));
    }
    return ONNXSIZE_OK;
}

/* Gives the plan the bytes of an added tensor that it has brought inline. */
static onnxsize_status read_back(commit_state *c, onnxsize_plan *plan, size_t index)
{
    const ons_added *added = c->added[index];
    ons_tensor *tensor = &plan->edited[index];
    if (!added->copy && !c->writer->store.read)
        return ONS_FAIL(c->error, ONNXSIZE_ERROR_REFUSED,
                        "tensor %s must be inline (%s), but its %s bytes have gone to the sink; "
                        "leave it in the model and do not add it, or write to files",
                        ONS_NAME(ons_tensor_name(tensor)),
                        onnxsize_name(ONNXSIZE_NAMES_REASON_TEXT, plan->slots[index].reason),
                        ONS_COUNT(tensor->bytes));
    const ons_output *output = &c->writer->layout.namer.outputs.items[added->output];
    c->files[added->output] = (written_file){&c->writer->store, added->output};
    const onnxsize_source source = {.struct_size = sizeof source,
                                    .flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO |
                                             ONNXSIZE_SOURCE_CHEAP,
                                    .size = output->written,
                                    .name = output->name,
                                    .read = read_written,
                                    .user = &c->files[added->output]};
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN,
                                      .size = tensor->bytes,
                                      .offset = added->copy ? 0 : added->offset,
                                      .data = added->copy,
                                      .source = added->copy ? NULL : &source};
    ONS_TRY(onnxsize_model_bind_at(&c->draft, index, &payload, c->error));
    ons_bindings_release(tensor, 1);
    *tensor = c->draft.tensors.items[index];
    ons_bindings_hold(tensor, 1);
    return ONNXSIZE_OK;
}

static onnxsize_status plan_and_store(commit_state *c, onnxsize_plan **plan)
{
    onnxsize_writer *writer = c->writer;
    ONS_TRY(ons_match_added(writer, c->model, c->added, c->error));
    ONS_TRY(ons_model_begin_draft(c->model, &c->draft, c->error));
    ONS_TRY(mark_added(c));

    onnxsize_plan_options options = writer->request.options;
    if (writer->added.count)
        options.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const ons_destination destination = {.appended = &writer->layout, .written = c->slots};
    ONS_TRY(ons_plan_make(&c->draft, &options, &destination, plan, c->error));
    for (size_t i = 0; i < (*plan)->count; i++)
        if (c->added[i] && (*plan)->slots[i].placement == ONNXSIZE_PLACEMENT_INLINE)
            ONS_TRY(read_back(c, *plan, i));
    ONS_TRY(onnxsize_plan_verify(*plan, c->error));

    writer->phase = ONS_WRITER_BROKEN;
    ONS_TRY(writer->store.commit(writer->store.user, *plan, c->error));
    writer->phase = ONS_WRITER_COMMITTED;
    return ONNXSIZE_OK;
}

/* Lets the plan outlive the commit and the writer. It now borrows the caller's model, and with
 * every byte marked as written, any attempt to read or save it is refused. */
static void hand_over(onnxsize_plan *plan, const onnxsize_model *model)
{
    plan->model = model;
    for (size_t i = 0; i < plan->outputs.count; i++)
        plan->outputs.items[i].written = plan->outputs.items[i].bytes;
}

onnxsize_status onnxsize_writer_commit(onnxsize_writer *writer, const onnxsize_model *model,
                                       onnxsize_plan **plan, onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!writer || !model)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_writer_is_open(writer, error));
    ONS_TRY(ons_writer_flush(writer, error));
    const onnxsize_allocator *heap = &writer->heap;
    commit_state *c = ons_allocate_zeroed(heap, 1, sizeof *c);
    if (!c)
        return ONS_NO_MEMORY(error);
    c->writer = writer;
    c->model = model;
    c->error = error;
    c->added = ons_allocate(heap, model->tensors.count, sizeof(const ons_added *));
    c->slots = ons_allocate(heap, model->tensors.count, sizeof *c->slots);
    c->files = ons_allocate(heap, writer->layout.namer.outputs.count, sizeof *c->files);
    onnxsize_plan *made = NULL;
    const onnxsize_status status =
        c->added && c->slots && c->files ? plan_and_store(c, &made) : ONS_NO_MEMORY(error);
    if (plan && status == ONNXSIZE_OK)
        hand_over(*plan = made, model);
    else
        onnxsize_plan_free(made);
    ons_model_end_draft(&c->draft);
    ons_free(heap, (void *)c->added);
    ons_free(heap, c->slots);
    ons_free(heap, c->files);
    ons_free(heap, c);
    return status;
}
