/* Making and freeing a writer, and passing its buffered small pieces to its store. */
#include "writer/state.h"

#include "base/abi.h"
#include "plan/create.h"

static onnxsize_status refuse_option(const onnxsize_write_options *options, const char *term,
                                     const char *why, onnxsize_error *error)
{
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "a writer puts each tensor in a data file as it comes, so %s %s",
                    ons_spell(options->spellings, term), why);
}

onnxsize_status ons_writer_options_in(onnxsize_plan_options *plan_options,
                                      onnxsize_write_options *write_options,
                                      const onnxsize_plan_options *their_plan_options,
                                      const onnxsize_write_options *their_write_options,
                                      const char *name, const char *call, onnxsize_error *error)
{
    ONS_TRY(ons_write_options_in(write_options, their_write_options, call, error));
    ONS_TRY(ons_plan_options_in(plan_options, their_plan_options, name, call, error));
    const uint32_t flags = plan_options->flags;
    const char *useless = flags & ONNXSIZE_PLAN_DEDUP             ? "ONNXSIZE_PLAN_DEDUP"
                          : flags & ONNXSIZE_PLAN_NO_COPY         ? "ONNXSIZE_PLAN_NO_COPY"
                          : flags & ONNXSIZE_PLAN_ADDRESSES       ? "ONNXSIZE_PLAN_ADDRESSES"
                          : ons_options_need_folder(plan_options) ? "share"
                                                                  : NULL;
    if (useless)
        return refuse_option(write_options, useless,
                             "cannot work; leave it out, or save the model again with it", error);
    if (plan_options->external == ONNXSIZE_EXTERNAL_NEVER)
        return refuse_option(write_options, "external",
                             "cannot be never; leave it out, or save the model again with it",
                             error);
    if (ons_is_safetensors_name(plan_options->location))
        return refuse_option(write_options, "location", ONS_NO_SAFETENSORS, error);
    plan_options->share = NULL;
    return ons_plan_options_agree(plan_options, write_options->spellings, error);
}

static onnxsize_status write_to_store(void *user, const void *bytes, size_t size,
                                      onnxsize_error *error)
{
    onnxsize_writer *writer = user;
    const ons_store *store = &writer->store;
    uint64_t *stored = &writer->stored.items[writer->output - 1];
    ONS_TRY(store->write(store->user, writer->output, *stored, bytes, size, error));
    *stored += size;
    return ONNXSIZE_OK;
}

static bool keep_text(onnxsize_writer *writer, const char **text)
{
    return !*text || (*text = ons_arena_copy(&writer->heap, &writer->arena, *text, strlen(*text)));
}

static onnxsize_status open_empty_model(onnxsize_writer *writer, onnxsize_error *error)
{
    static const char graph_with_no_fields[] =
        "\x08\x08\x3a"; /* ir_version 8; the NUL is the graph's length */
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &writer->heap;
    options.spellings = writer->options.spellings;
    return onnxsize_model_open_memory(graph_with_no_fields, sizeof graph_with_no_fields, &options,
                                      &writer->empty, error);
}

onnxsize_status ons_writer_create(const ons_store *store, const onnxsize_plan_options *plan_options,
                                  const onnxsize_write_options *write_options,
                                  onnxsize_writer **writer, onnxsize_error *error)
{
    const onnxsize_allocator heap = ons_heap(write_options->allocator);
    onnxsize_writer *made = ons_allocate_zeroed(&heap, 1, sizeof *made);
    if (!made) {
        store->free(store->user);
        return ONS_NO_MEMORY(error);
    }
    made->heap = heap;
    made->store = *store;
    made->options = *write_options;
    made->options.allocator = &made->heap;
    made->request = (ons_request){.heap = &made->heap, .options = *plan_options};
    ons_layout_init(&made->layout, &made->request);
    made->layout.namer.name_is_free = store->name_is_free;
    made->layout.namer.user = store->user;
    ons_payload_reader_init(&made->reader, &made->heap, ONS_DEFAULT_READ_SIZE);
    made->joiner = (ons_joiner){&made->heap, write_to_store, made, &made->waiting};

    onnxsize_plan_options *kept = &made->request.options;
    const onnxsize_status status = keep_text(made, &kept->name) && keep_text(made, &kept->location)
                                       ? open_empty_model(made, error)
                                       : ONS_NO_MEMORY(error);
    made->request.model = made->empty;
    if (status == ONNXSIZE_OK)
        *writer = made;
    else
        onnxsize_writer_free(made);
    return status;
}

onnxsize_status ons_writer_is_open(const onnxsize_writer *writer, onnxsize_error *error)
{
    if (writer->phase == ONS_WRITER_OPEN)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "this writer %s; open another",
                    writer->phase == ONS_WRITER_COMMITTED
                        ? "has committed its model"
                        : "failed while it was writing, so its files are not whole");
}

onnxsize_status ons_writer_flush(onnxsize_writer *writer, onnxsize_error *error)
{
    const onnxsize_status status = ons_joiner_flush(&writer->joiner, error);
    if (status != ONNXSIZE_OK)
        writer->phase = ONS_WRITER_BROKEN;
    return status;
}

void onnxsize_writer_free(onnxsize_writer *writer)
{
    if (!writer)
        return;
    const onnxsize_allocator heap = writer->heap;
    writer->store.free(writer->store.user);
    ons_payload_reader_free(&writer->reader);
    ons_layout_free(&writer->layout);
    onnxsize_model_free(writer->empty);
    ons_arena_free(&heap, &writer->arena);
    ons_free(&heap, writer->waiting.items);
    ons_free(&heap, writer->stored.items);
    ons_free(&heap, writer->tensors.items);
    ons_free(&heap, writer->added.items);
    ons_free(&heap, writer);
}
