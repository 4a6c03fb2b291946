/* Adding a tensor: the planner gives it the next place, and its bytes go there at once. A failure
 * before that place is taken changes nothing. A later one breaks the writer. */
#include "base/abi.h"
#include "writer/state.h"

/* From this size on, a payload goes to the store's `write_payload`, which can use threads. */
#define LARGE_PAYLOAD ONS_MIB

/* A payload is written in pieces of at most this size, and progress is reported between them. */
#define LONGEST_PIECE (8 * ONS_MIB)

/* Readers need shape operands inline, and a sink cannot give them back. So a writer with no files
 * keeps a copy of every small tensor, and of larger ones that hold integers, up to a total. */
#define SMALL_COPY ONS_KIB
#define INTEGER_COPY (64 * ONS_KIB)
#define ALL_INTEGER_COPIES (4 * ONS_MIB)

static onnxsize_status settle_added(const onnxsize_writer *writer, int32_t type,
                                    const onnxsize_payload *theirs, ons_payload *ours,
                                    onnxsize_error *error)
{
    const ons_caller caller = {"onnxsize_writer_add", writer->options.spellings, ONS_CAST_TERM};
    if (!type)
        return ons_payload_settle(ours, theirs, NULL, &caller, error);
    onnxsize_payload given = {0};
    ONS_TRY(ONS_STRUCT_IN(onnxsize_payload, &given, theirs, caller.call, error));
    if (!given.type || given.flags & ONNXSIZE_PAYLOAD_FLAT)
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "a payload that is to be cast must state its own type and its shape");
    given.flags |= ONNXSIZE_PAYLOAD_CAST;
    const onnxsize_payload tensor = {
        .type = type, .rank = given.rank, .size = ONNXSIZE_NONE, .dims = given.dims};
    return ons_payload_settle(ours, &given, &tensor, &caller, error);
}

/* Makes the record that the planner and the caller's `locate` see, after the writer's others. */
static onnxsize_status describe_added(onnxsize_writer *writer, ons_text name,
                                      const onnxsize_payload *payload, onnxsize_error *error)
{
    ONS_TRY(ons_check_option(payload->size <= ONS_MAX_BYTES - writer->done,
                             "the size of all tensors together", error));
    if (writer->tensors.count >= INT32_MAX || !ONS_RESERVE(&writer->heap, writer->tensors, 1) ||
        !ONS_RESERVE(&writer->heap, writer->added, 1))
        return ONS_NO_MEMORY(error);
    ons_tensor *tensor = &writer->tensors.items[writer->tensors.count];
    *tensor = (ons_tensor){.bytes = payload->size,
                           .scope = writer->empty->index.graph,
                           .type = payload->type,
                           .storage = ONNXSIZE_STORAGE_BOUND,
                           .flags = ONS_POINTER};
    writer->request.tensors = writer->tensors.items;
    writer->request.count = writer->tensors.count + 1;
    writer->request.error = error;
    return ons_tensor_set_name(&writer->heap, &writer->arena, tensor, name, payload->dims,
                               payload->rank, error);
}

/* A tensor with no elements is always brought inline at the commit, so until then it only needs a
 * location to refer to. */
static onnxsize_status name_empty(onnxsize_writer *writer, onnxsize_placement *placement,
                                  onnxsize_error *error)
{
    ons_namer *namer = &writer->layout.namer;
    uint32_t output = ONS_NONE;
    if (!namer->outputs.count)
        ONS_TRY(ons_namer_restart(namer));
    ONS_TRY(ons_namer_name(namer, writer->tensors.count, writer->layout.appending.number, &output));
    placement->location =
        ons_arena_copy(&writer->heap, &writer->arena, namer->name.items, namer->name.count);
    return placement->location ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

/* Sets `*copy` to room for the payload's bytes, if they are to be kept. */
static onnxsize_status make_room_for_copy(onnxsize_writer *writer, const onnxsize_payload *payload,
                                          char **copy, onnxsize_error *error)
{
    const bool integers =
        payload->type == ONNXSIZE_TYPE_INT32 || payload->type == ONNXSIZE_TYPE_INT64;
    const uint64_t most =
        integers ? ons_min(INTEGER_COPY, ALL_INTEGER_COPIES - writer->copied_integers) : 0;
    if (writer->store.read || payload->size > ons_max(SMALL_COPY, most))
        return ONNXSIZE_OK;
    if (payload->size > SMALL_COPY)
        writer->copied_integers += (size_t)payload->size;
    *copy = ons_arena_allocate(&writer->heap, &writer->arena, payload->size);
    return *copy ? ONNXSIZE_OK : ONS_NO_MEMORY(error);
}

/* Takes the next place, begins its file if that is new, and pads the file up to it. */
static onnxsize_status go_to_next_place(onnxsize_writer *writer, ons_slot *slot,
                                        onnxsize_error *error)
{
    const ons_outputs *outputs = &writer->layout.namer.outputs;
    ONS_TRY(ons_layout_append(&writer->layout, writer->tensors.count, slot));
    const ons_output *output = &outputs->items[slot->output];
    if (slot->output != writer->output) {
        ONS_TRY(ons_joiner_flush(&writer->joiner, error));
        writer->output = slot->output;
    }
    if (slot->output > writer->stored.count) {
        if (output->safetensors)
            return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "%s %s", ONS_PATH(output->name),
                            ONS_NO_SAFETENSORS);
        if (!ONS_RESERVE(&writer->heap, writer->stored, 1))
            return ONS_NO_MEMORY(error);
        writer->stored.items[writer->stored.count++] = 0;
        ONS_TRY(writer->store.begin(writer->store.user, slot->output, output->name, error));
    }
    const uint64_t end = writer->stored.items[slot->output - 1] + writer->waiting.count;
    return ons_joiner_pad(&writer->joiner, slot->offset - end, error);
}

static onnxsize_status write_whole(onnxsize_writer *writer, onnxsize_error *error)
{
    const ons_store *store = &writer->store;
    const ons_payload *payload = &writer->reader.in;
    /* Each thread allocates. A caller's allocator may not allow that, so it gets one thread. */
    const bool thread_safe =
        ons_payload_allows_threads(&payload->payload) && !writer->heap.reallocate;
    ONS_TRY(ons_joiner_flush(&writer->joiner, error));
    uint64_t *stored = &writer->stored.items[writer->output - 1];
    ONS_TRY(store->write_payload(store->user, writer->output, *stored, payload, thread_safe,
                                 writer->done, error));
    *stored += payload->payload.size;
    writer->reported = writer->done += payload->payload.size;
    return ONNXSIZE_OK;
}

static onnxsize_status write_in_pieces(onnxsize_writer *writer, char *copy, onnxsize_error *error)
{
    const uint64_t size = writer->reader.in.payload.size;
    const uint64_t total = writer->done + size;
    ons_view view;
    for (uint64_t at = 0; at < size; at += view.size) {
        ONS_TRY(ons_payload_reader_view(&writer->reader, at, ons_min(size - at, LONGEST_PIECE),
                                        &view, error));
        ONS_TRY(ons_joiner_put(&writer->joiner, view, false, error));
        if (copy)
            memcpy(copy + at, view.data, view.size);
        writer->done += view.size;
        if (writer->done - writer->reported >= ONS_MIB) {
            writer->reported = writer->done;
            ONS_TRY(ons_progress(writer->options.progress, writer->options.user, writer->done,
                                 total, error));
        }
    }
    return ONNXSIZE_OK;
}

/* Writes the payload that the writer's reader is on. */
static onnxsize_status write_added(onnxsize_writer *writer, onnxsize_placement *placement,
                                   onnxsize_error *error)
{
    const onnxsize_payload *payload = &writer->reader.in.payload;
    char *copy = NULL;
    ons_slot slot = {0};
    ONS_TRY(make_room_for_copy(writer, payload, &copy, error));
    writer->phase = ONS_WRITER_BROKEN;
    ONS_TRY(go_to_next_place(writer, &slot, error));
    ONS_TRY(writer->store.write_payload && payload->size >= LARGE_PAYLOAD
                ? write_whole(writer, error)
                : write_in_pieces(writer, copy, error));
    writer->phase = ONS_WRITER_OPEN;
    writer->added.items[writer->added.count++] =
        (ons_added){slot.offset, slot.output, (uint32_t)writer->tensors.count, copy};
    placement->output = slot.output;
    placement->offset = slot.offset;
    placement->location = writer->layout.namer.outputs.items[slot.output].name;
    return ONNXSIZE_OK;
}

static onnxsize_status add_payload(onnxsize_writer *writer, ons_text name, int32_t type,
                                   const onnxsize_payload *theirs, onnxsize_placement *placement,
                                   onnxsize_error *error)
{
    ons_payload settled;
    ONS_TRY(settle_added(writer, type, theirs, &settled, error));
    ONS_TRY(describe_added(writer, name, &settled.payload, error));
    ONS_TRY(ons_payload_reader_start(&writer->reader, &settled, error));
    ONS_TRY(settled.payload.size ? write_added(writer, placement, error)
                                 : name_empty(writer, placement, error));
    writer->tensors.count++;
    return ONNXSIZE_OK;
}

onnxsize_status onnxsize_writer_add(onnxsize_writer *writer, const char *name, int32_t type,
                                    const onnxsize_payload *payload, onnxsize_placement *placement,
                                    onnxsize_error *error)
{
    if (!writer || !payload || !placement)
        return ONS_NULL_ARGUMENT(error);
    ONS_TRY(ons_writer_is_open(writer, error));
    onnxsize_placement place = {.placement = ONNXSIZE_PLACEMENT_EXTERNAL,
                                .reason = ONNXSIZE_REASON_CALLER,
                                .output = ONNXSIZE_NONE,
                                .shares = ONNXSIZE_NONE};
    /* Check the caller's result struct now, so that a bad one fails before anything is written. */
    ONS_TRY(ONS_STRUCT_OUT(onnxsize_placement, placement, &place, error));
    const ons_text text = ons_text_of(name ? name : "");
    const onnxsize_status status = add_payload(writer, text, type, payload, &place, error);
    /* The cursor forgets what it has read: the caller may refill the same source for the next. */
    ons_payload_reader_stop(&writer->reader);
    ons_cursor_attach(&writer->reader.cursor, NULL);
    if (status != ONNXSIZE_OK)
        return name ? ons_about_tensor(status, text, error) : status;
    return ONS_STRUCT_OUT(onnxsize_placement, placement, &place, error);
}
