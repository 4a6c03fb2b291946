/* The store of a writer with no files: every byte goes to the caller's callback. */
#include "base/abi.h"
#include "base/sink.h"
#include "write/push.h"
#include "writer/store.h"

typedef struct sink_store {
    onnxsize_allocator heap;
    onnxsize_output_fn output;
    void *user;
    onnxsize_write_options options;
    ONS_ARRAY(const char *) names; /* of the data files that were begun */
    const char *name;              /* of the file at hand */
} sink_store;

static int32_t to_file_at_hand(void *user, const void *bytes, size_t size)
{
    const sink_store *store = user;
    return store->output(store->user, store->name, bytes, size);
}

static onnxsize_status sink_begin(void *user, uint32_t output, const char *name,
                                  onnxsize_error *error)
{
    sink_store *store = user;
    (void)output;
    if (!ONS_RESERVE(&store->heap, store->names, 1))
        return ONS_NO_MEMORY(error);
    store->names.items[store->names.count++] = name;
    return ONNXSIZE_OK;
}

static onnxsize_status sink_write(void *user, uint32_t output, uint64_t offset, const void *bytes,
                                  size_t size, onnxsize_error *error)
{
    sink_store *store = user;
    (void)offset;
    /* No progress callback here: the writer itself reports progress for added tensors. */
    const onnxsize_write_options options = {.chunk_size = store->options.chunk_size};
    store->name = store->names.items[output - 1];
    return ons_sink_put(&(ons_sink){.sink = to_file_at_hand, .user = store, .options = &options},
                        bytes, size, error);
}

static onnxsize_status sink_commit(void *user, const onnxsize_plan *plan, onnxsize_error *error)
{
    sink_store *store = user;
    const ons_outputs *outputs = &plan->outputs;
    ons_sink out = {.sink = to_file_at_hand, .user = store, .options = &store->options};
    for (size_t i = 0; i < outputs->count; i++) {
        out.total += outputs->items[i].bytes;
        out.done += outputs->items[i].written;
    }
    const ons_target target = {ons_sink_put, NULL, &out, true};
    onnxsize_reader *reader = NULL;
    onnxsize_status status = onnxsize_reader_open_output(plan, 0, &reader, error);
    for (size_t turn = 1; status == ONNXSIZE_OK && turn <= outputs->count; turn++) {
        const size_t number = turn % outputs->count; /* the model, 0, is last */
        const ons_output *output = &outputs->items[number];
        store->name = output->name;
        ons_reader_turn(reader, number);
        status = ons_reader_push(reader, output->written, output->bytes - output->written, &target,
                                 error);
    }
    onnxsize_reader_free(reader);
    return status;
}

static void sink_free(void *user)
{
    sink_store *store = user;
    const onnxsize_allocator heap = store->heap;
    ons_free(&heap, (void *)store->names.items);
    ons_free(&heap, store);
}

onnxsize_status onnxsize_writer_open(onnxsize_output_fn output, void *user,
                                     const onnxsize_plan_options *plan_options,
                                     const onnxsize_write_options *write_options,
                                     onnxsize_writer **writer, onnxsize_error *error)
{
    if (writer)
        *writer = NULL;
    if (!output || !writer)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan_options planning;
    onnxsize_write_options writing;
    ONS_TRY(ons_writer_options_in(&planning, &writing, plan_options, write_options, NULL, __func__,
                                  error));
    const onnxsize_allocator heap = ons_heap(writing.allocator);
    sink_store *state = ons_allocate(&heap, 1, sizeof *state);
    if (!state)
        return ONS_NO_MEMORY(error);
    *state = (sink_store){.heap = heap, .output = output, .user = user, .options = writing};
    const ons_store store = {.begin = sink_begin,
                             .write = sink_write,
                             .commit = sink_commit,
                             .free = sink_free,
                             .user = state};
    return ons_writer_create(&store, &planning, &writing, writer, error);
}
