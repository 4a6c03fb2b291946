/* The whole job on any bytes: open, check, bind, plan, push, pull, reopen and compare. It runs
 * twice, from memory and through read callbacks, and the two must agree. The steps are settings. */
#include <string.h>

#include "fuzz.h"

enum {
    ROOT,
    READ_SIZE,
    PARTIAL,
    MAX_DEPTH,
    MAX_TENSORS,
    BIND,
    ADD,
    FLAGS,
    EXTERNAL,
    THRESHOLD,
    LIMIT,
    ALIGN,
    SHARD_SIZE,
    LOCATION,
    PLACE,
    LOCATE,
    CHUNK,
    SEEK,
    TARGET,
    REFER,
    LEND,
    CAST,
    WRITER,
    SETTINGS
};

const char *const fuzz_words[SETTINGS] = {
    "root",     "read_size", "partial", "max_depth", "max_tensors", "bind",     "add",   "flags",
    "external", "threshold", "limit",   "align",     "shard_size",  "location", "place", "locate",
    "chunk",    "seek",      "target",  "refer",     "lend",        "cast",     "writer"};
const size_t fuzz_word_count = SETTINGS;

enum {
    PLAN_FLAGS = 2 * ONNXSIZE_PLAN_ADDRESSES - 1,
    WEIGHT_BYTES = 2048,
    SETTING_BITS = 16,
    /* Memory is linear: a few blocks of a fixed size, and so much for each byte of input. */
    FIXED_MEMORY = 8 << 20,
    MEMORY_PER_BYTE = 512
};

static const char *const data_files[] = {"a", "b", "d/a"};
static const char *const locations[] = {"w.bin",  "a",    "A",          "d/w",
                                        "./d\\a", "../w", "model.onnx", "w.safetensors"};

/* One of the two runs. */
typedef struct run {
    const unsigned *settings;
    heap heap;
    feed feed;
    folder files;
    onnxsize_model *model;
    onnxsize_plan *plan;
    onnxsize_plan_options options;
    bool measured;
    onnxsize_sizes sizes;
    uint64_t problems;
    uint64_t digest;
    onnxsize_error error;
} run;

static const message *weights(void)
{
    static uint8_t bytes[WEIGHT_BYTES];
    static message all = {.data = bytes};
    if (!all.size)
        pattern_fill(0, 0, bytes, all.size = sizeof bytes);
    return &all;
}

/* Outputs come first, and so hide a data file of the same name, as they would on a disk. */
static void add_data_files(folder *files)
{
    for (size_t i = 0; i < COUNT(data_files); i++)
        if (!folder_find(files, data_files[i]))
            message_append(folder_add(files, data_files[i]), weights()->data + i, WEIGHT_BYTES - i);
}

static int32_t hear(void *user, int32_t severity, const char *text)
{
    (void)user;
    REQUIRE(onnxsize_name(ONNXSIZE_NAMES_SEVERITY, severity) && is_showable(text));
    return 0;
}

static onnxsize_status open_model(run *it, const message *bytes, uint32_t flags)
{
    const unsigned *settings = it->settings;
    const onnxsize_allocator allocator = heap_allocator(&it->heap);
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.flags = flags;
    options.root = (int32_t)(settings[ROOT] % (ONNXSIZE_ROOT_TENSOR + 1));
    options.read_size = settings[READ_SIZE] ? settings[READ_SIZE] : options.read_size;
    options.max_depth = settings[MAX_DEPTH] ? settings[MAX_DEPTH] : options.max_depth;
    options.max_tensors = settings[MAX_TENSORS] ? settings[MAX_TENSORS] : options.max_tensors;
    options.allocator = &allocator;
    options.resolve = folder_resolve;
    options.close = folder_close;
    options.user = &it->files;
    add_data_files(&it->files);
    it->feed = (feed){.bytes = bytes, .most = settings[PARTIAL]};
    const onnxsize_source source = feed_source(&it->feed);
    return explained(it->files.by_callback
                         ? onnxsize_model_open(&source, &options, &it->model, &it->error)
                         : onnxsize_model_open_memory(bytes->data, bytes->size, &options,
                                                      &it->model, &it->error),
                     &it->error);
}

static int32_t read_weights(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user;
    message_read(weights(), offset, buffer, *size);
    return 0;
}

/* Each bit of `cast` gives every 16th tensor float32 values, which saturate so as not to fail. */
static void bind_cast(run *it, const onnxsize_tensor *tensor)
{
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .flags = ONNXSIZE_PAYLOAD_SATURATE,
                                      .type = ONNXSIZE_TYPE_FLOAT,
                                      .rank = (uint32_t)tensor->rank,
                                      .dims = tensor->dims,
                                      .data = tensor->index % 2 ? weights()->data : NULL,
                                      .read = tensor->index % 2 ? NULL : read_weights};
    explained(onnxsize_model_bind_at(it->model, tensor->index, &payload, &it->error), &it->error);
}

/* Each bit of `bind` binds every 16th tensor. `add` picks a name to add, or an input to bind. */
static void bind_weights(run *it)
{
    static const int64_t dims[] = {300};
    const onnxsize_payload added = {.struct_size = sizeof added,
                                    .type = ONNXSIZE_TYPE_FLOAT,
                                    .rank = 1,
                                    .dims = dims,
                                    .data = weights()->data};
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(it->model); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        REQUIRE(!onnxsize_model_tensor(it->model, i, &tensor, NULL));
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .size = tensor.bytes,
                                          .data = i % 3 ? weights()->data : NULL,
                                          .read = i % 3 ? NULL : read_weights};
        if (it->settings[CAST] >> i % SETTING_BITS & 1 && tensor.bytes <= WEIGHT_BYTES / 4)
            bind_cast(it, &tensor);
        if (it->settings[BIND] >> i % SETTING_BITS & 1 && tensor.bytes <= WEIGHT_BYTES)
            explained(onnxsize_model_bind_at(it->model, i, &payload, &it->error), &it->error);
    }
    for (unsigned i = 0; i < 4; i++) {
        const char name[] = {(char)('w' + i), '\0'};
        const unsigned how = it->settings[ADD] >> 2 * i;
        if (how & 1)
            explained(onnxsize_model_add(it->model, name, &added, &it->error), &it->error);
        if (how & 2)
            explained(onnxsize_model_bind(it->model, name, &added, &it->error), &it->error);
    }
}

static int32_t target_of(const run *it)
{
    return (int32_t)(it->settings[TARGET] % (ONNXSIZE_TARGET_BUFFERS + 1));
}

/* Each bit of `lend` binds every 16th tensor to the one after it, in a model that has no edits. */
static void borrow_weights(run *it, const onnxsize_model *lender)
{
    for (uint64_t i = 0; i + 1 < onnxsize_model_tensor_count(lender); i++)
        if (it->settings[LEND] >> i % SETTING_BITS & 1)
            explained(onnxsize_model_bind_from(it->model, i, lender, i + 1, &it->error),
                      &it->error);
}

static int32_t hear_use(void *user, uint64_t index, const char *node, const char *op_type)
{
    REQUIRE(index < onnxsize_model_tensor_count(user) && node && op_type);
    return 0;
}

/* No file is said to have more bytes in use than it must hold. */
static void require_usage(run *it)
{
    uint64_t used[MOST_FILES];
    uint64_t sizes[MOST_FILES];
    const uint64_t count = onnxsize_model_file_count(it->model);
    REQUIRE(count > MOST_FILES || !onnxsize_model_file_usage(it->model, used, sizes, NULL));
    for (uint64_t i = 0; i < count; i++) {
        onnxsize_file file = {.struct_size = sizeof file};
        if (!explained(onnxsize_model_file(it->model, i, &file, &it->error), &it->error) &&
            count <= MOST_FILES)
            REQUIRE(used[i] <= (file.kind == ONNXSIZE_FILE_SIDE ? sizes[i] : file.bytes));
    }
}

/* A range lies within its source, and one in memory holds the bytes that a reader gives. */
static void require_range(run *it, uint64_t index)
{
    uint8_t bytes[WEIGHT_BYTES];
    size_t size = sizeof bytes;
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_reader *reader = NULL;
    if (explained(onnxsize_reader_open_range(it->model, index, &range, &reader, &it->error),
                  &it->error))
        return;
    REQUIRE(!range.source || range.offset + range.size <= range.source->size);
    if (range.data)
        REQUIRE(!onnxsize_reader_read(reader, 0, bytes, &size, NULL) &&
                !memcmp(bytes, range.data, size));
    onnxsize_reader_free(reader);
}

/* A mapping is aligned as asked, and holds the bytes that a reader gives. */
static void require_mapping(run *it, uint64_t index)
{
    uint8_t bytes[WEIGHT_BYTES];
    size_t size = sizeof bytes;
    const uint64_t align = UINT64_C(1) << index % 8;
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    onnxsize_reader *reader = NULL;
    REQUIRE(!onnxsize_model_tensor(it->model, index, &tensor, NULL));
    if (tensor.bytes > size ||
        explained(onnxsize_model_map(it->model, index, align, &mapping, &it->error), &it->error))
        return;
    REQUIRE(mapping.data && (uintptr_t)mapping.data % align == 0);
    REQUIRE(!onnxsize_reader_open_tensor(it->model, index, &reader, NULL));
    REQUIRE(!onnxsize_reader_read(reader, 0, bytes, &size, NULL));
    REQUIRE(size == mapping.size && !memcmp(bytes, mapping.data, size));
    onnxsize_reader_free(reader);
}

static void survey(run *it)
{
    const onnxsize_model *model = it->model;
    const onnxsize_sizes *sizes = &it->sizes;
    it->sizes.struct_size = sizeof it->sizes;
    it->measured = !explained(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &it->sizes, &it->error),
                              &it->error);
    REQUIRE(!it->measured || sizes->tensor_count == onnxsize_model_tensor_count(model));
    REQUIRE(sizes->tensor_bytes == sizes->constant_bytes + sizes->initializer_bytes +
                                       sizes->input_initializer_bytes + sizes->other_tensor_bytes);
    REQUIRE(sizes->external_bytes + sizes->missing_bytes <= sizes->tensor_bytes);
    REQUIRE(sizes->graph_bytes <= sizes->model_bytes);
    for (uint64_t i = 0, last = UINT64_MAX; i < onnxsize_model_bulk_count(model); i++) {
        onnxsize_bulk bulk = {.struct_size = sizeof bulk};
        REQUIRE(!onnxsize_model_bulk(model, i, &bulk, NULL));
        REQUIRE(bulk.bytes <= last && bulk.path && bulk.node && bulk.op_type && bulk.name);
        last = bulk.bytes;
    }
    require_usage(it);
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++) {
        require_range(it, i);
        require_mapping(it, i);
    }
    REQUIRE(!onnxsize_model_uses(model, hear_use, it->model, NULL));
    REQUIRE(!onnxsize_model_check_for(model, target_of(it), ONNXSIZE_LIMIT, hear, NULL,
                                      &it->problems, NULL));
    it->digest = digest_tensors(model);
}

/* Two bits of `place` or `locate` for every 8th tensor. */
static unsigned choice_for(const onnxsize_tensor *tensor, unsigned setting)
{
    return setting >> 2 * tensor->index % SETTING_BITS & 3;
}

static int32_t place(void *user, const onnxsize_tensor *tensor, int32_t *placement)
{
    const run *it = user;
    REQUIRE(*placement == -1);
    *placement = (int32_t)(choice_for(tensor, it->settings[PLACE]) % 3) - 1;
    return 0;
}

static int32_t locate(void *user, const onnxsize_tensor *tensor, uint64_t shard,
                      const char **location)
{
    const run *it = user;
    const unsigned choice = choice_for(tensor, it->settings[LOCATE]);
    if (choice)
        *location = choice == 3 ? tensor->name : locations[(choice + shard) % COUNT(locations)];
    return 0;
}

/* Each bit of `refer` sends every 16th tensor to the place where the source already has it. */
static int32_t refer(void *user, const onnxsize_tensor *tensor, const char **location,
                     uint64_t *offset)
{
    const run *it = user;
    REQUIRE(!*location);
    if (it->settings[REFER] >> tensor->index % SETTING_BITS & 1) {
        *location = tensor->location;
        *offset = tensor->offset;
    }
    return 0;
}

static onnxsize_status plan_model(run *it)
{
    const unsigned *settings = it->settings;
    onnxsize_plan_options *options = &it->options;
    onnxsize_plan_options_init(options, sizeof *options);
    options->flags = settings[FLAGS] & PLAN_FLAGS;
    options->external = (int32_t)(settings[EXTERNAL] % (ONNXSIZE_EXTERNAL_IF_ASKED + 1));
    options->threshold = settings[THRESHOLD];
    options->limit = settings[LIMIT] ? settings[LIMIT] : ONNXSIZE_LIMIT;
    options->align = settings[ALIGN];
    options->shard_size = settings[SHARD_SIZE];
    options->location =
        settings[LOCATION] ? locations[settings[LOCATION] % COUNT(locations)] : NULL;
    options->place = settings[PLACE] ? place : NULL;
    options->locate = settings[LOCATE] ? locate : NULL;
    options->refer = settings[REFER] ? refer : NULL;
    options->target = target_of(it);
    options->report = hear;
    options->user = it;
    return explained(onnxsize_plan_create(it->model, options, &it->plan, &it->error), &it->error);
}

static onnxsize_file output_of(const onnxsize_plan *plan, uint64_t output)
{
    onnxsize_file file = {.struct_size = sizeof file};
    REQUIRE(!onnxsize_plan_output(plan, output, &file, NULL));
    return file;
}

static bool is_small(const onnxsize_plan *plan)
{
    uint64_t total = 0;
    for (uint64_t i = 0; i < onnxsize_plan_output_count(plan); i++) {
        total += output_of(plan, i).bytes;
        if (total > MOST_BYTES || strlen(output_of(plan, i).name) >= LONGEST_NAME)
            return false;
    }
    return onnxsize_plan_output_count(plan) <= MOST_FILES - COUNT(data_files);
}

/* Pulls the end of an output and then its start, and pushes that start as a range. */
static void require_same_output(const run *it, uint64_t output, const message *pushed)
{
    static uint8_t bytes[MOST_BYTES + 1];
    const size_t cut = it->settings[SEEK] % (pushed->size + 1);
    size_t head = cut;
    size_t tail = sizeof bytes - cut;
    onnxsize_reader *reader = NULL;
    REQUIRE(!onnxsize_reader_open_output(it->plan, output, &reader, NULL));
    REQUIRE(!onnxsize_reader_read(reader, cut, bytes + cut, &tail, NULL));
    REQUIRE(!onnxsize_reader_read(reader, 0, bytes, &head, NULL));
    onnxsize_reader_free(reader);
    REQUIRE(same_bytes(pushed, &(message){.data = bytes, .size = head + tail}));
    capture range = {0};
    REQUIRE(
        !onnxsize_plan_write_range(it->plan, output, 0, cut, capture_write, &range, NULL, NULL));
    REQUIRE(same_bytes(&range.bytes, &(message){.data = bytes, .size = cut}));
    message_free(&range.bytes);
}

static bool write_outputs(run *pusher, const run *puller, folder *files)
{
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.chunk_size = pusher->settings[CHUNK] ? pusher->settings[CHUNK] : options.chunk_size;
    const bool whole =
        !explained(onnxsize_plan_verify(pusher->plan, &pusher->error), &pusher->error);
    for (uint64_t i = 0; i < onnxsize_plan_output_count(pusher->plan); i++) {
        const onnxsize_file file = output_of(pusher->plan, i);
        capture out = {0};
        const onnxsize_status status =
            onnxsize_plan_write(pusher->plan, i, capture_write, &out, &options, &pusher->error);
        *folder_add(files, file.name) = out.bytes;
        if (explained(status, &pusher->error)) {
            REQUIRE(!whole && !out.calls);
            return false;
        }
        REQUIRE(whole && out.bytes.size == file.bytes && out.largest <= options.chunk_size);
        require_same_output(puller, i, &out.bytes);
    }
    return true;
}

static int32_t take_output(void *user, const char *name, const void *bytes, size_t size)
{
    folder *files = user;
    struct folder_file *file = folder_find(files, name);
    if (!file && (files->count == MOST_FILES - COUNT(data_files) || strlen(name) >= LONGEST_NAME))
        return FAULT_CODE;
    message_append(file ? &file->bytes : folder_add(files, name), bytes, size);
    return 0;
}

/* Saves through a writer that has been given `writer` bytes already, and takes that plan. */
static bool write_by_writer(run *it, folder *files)
{
    const int64_t dims[] = {it->settings[WRITER] % WEIGHT_BYTES};
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .type = ONNXSIZE_TYPE_UINT8,
                                      .rank = 1,
                                      .dims = dims,
                                      .data = weights()->data};
    onnxsize_placement placement = {.struct_size = sizeof placement};
    onnxsize_writer *writer = NULL;
    onnxsize_plan_free(it->plan);
    it->plan = NULL;
    folder_add(files, "model.onnx");
    onnxsize_status status =
        onnxsize_writer_open(take_output, files, &it->options, NULL, &writer, &it->error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_writer_add(writer, "early", 0, &payload, &placement, &it->error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_writer_commit(writer, it->model, &it->plan, &it->error);
    onnxsize_writer_free(writer);
    return !explained(status, &it->error);
}

/* Whether every address in the plan's output is one that the plan itself wrote. */
static bool has_only_own_addresses(const run *it)
{
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(it->model); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        REQUIRE(!onnxsize_model_tensor(it->model, i, &tensor, NULL));
        if (tensor.storage == ONNXSIZE_STORAGE_MEMORY || tensor.storage == ONNXSIZE_STORAGE_UNCLEAR)
            return false;
    }
    return true;
}

static void reopen(const run *before, run *after)
{
    const bool addresses = before->options.flags & ONNXSIZE_PLAN_ADDRESSES;
    if (addresses && !has_only_own_addresses(before))
        return;
    /* A reference nests one level deeper than its tensor, and an added tensor is one more. */
    unsigned settings[SETTINGS] = {
        [ROOT] = before->settings[ROOT], [TARGET] = before->settings[TARGET]};
    after->settings = settings;
    REQUIRE(!open_model(after, &after->files.files[0].bytes,
                        addresses ? ONNXSIZE_OPEN_TRUST_ADDRESSES : 0));
    survey(after);
    after->settings = NULL;
    REQUIRE(after->sizes.model_bytes == output_of(before->plan, 0).bytes);
    REQUIRE(after->sizes.tensor_count == before->sizes.tensor_count);
    REQUIRE(after->digest == before->digest);
    onnxsize_diff diff = {.struct_size = sizeof diff};
    if (!explained(onnxsize_model_diff(before->model, after->model, NULL, NULL, NULL, &diff,
                                       &after->error),
                   &after->error))
        REQUIRE(!diff.difference_count && diff.equal_count == after->sizes.tensor_count);
    for (uint64_t i = 0; i < onnxsize_plan_file_count(before->plan); i++) {
        onnxsize_file file = {.struct_size = sizeof file};
        REQUIRE(!onnxsize_plan_file(before->plan, i, &file, NULL) && file.name);
    }
    /* A model that loaded still does, unless the caller overruled the planner. */
    REQUIRE(!after->problems || before->problems || addresses || before->options.place);
}

static void exercise(run *memory, run *callback, run *reopened, run *lender, const message *body)
{
    const onnxsize_status opened = open_model(memory, body, 0);
    REQUIRE(open_model(callback, body, 0) == opened);
    if (opened)
        return;
    if (memory->settings[LEND]) {
        REQUIRE(!open_model(lender, body, 0));
        borrow_weights(memory, lender->model);
        borrow_weights(callback, lender->model);
    }
    bind_weights(memory);
    bind_weights(callback);
    survey(memory);
    survey(callback);
    callback->sizes.mappable_bytes = memory->sizes.mappable_bytes; /* a callback has none */
    REQUIRE(!memcmp(&memory->sizes, &callback->sizes, sizeof memory->sizes));
    REQUIRE(memory->digest == callback->digest && memory->problems == callback->problems);
    REQUIRE(memory->measured || memory->problems);
    if (memory->measured && !memory->settings[BIND] && !memory->settings[ADD] &&
        !memory->settings[LEND] && !memory->settings[CAST])
        REQUIRE(memory->sizes.model_bytes == body->size);

    const onnxsize_status planned = plan_model(memory);
    const bool addresses = memory->options.flags & ONNXSIZE_PLAN_ADDRESSES;
    /* Only a source in memory has addresses to refer to. */
    REQUIRE(addresses || plan_model(callback) == planned);
    if (planned)
        return;
    const uint64_t size = output_of(memory->plan, 0).bytes;
    REQUIRE(memory->measured && size <= memory->options.limit);
    if (memory->options.external == ONNXSIZE_EXTERNAL_NEVER && !memory->options.place &&
        !(memory->options.flags & (ONNXSIZE_PLAN_KEEP_REFS | ONNXSIZE_PLAN_ADDRESSES)))
        REQUIRE((memory->options.align ? size >= memory->sizes.inline_bytes
                                       : size == memory->sizes.inline_bytes) &&
                onnxsize_plan_output_count(memory->plan) == 1);
    if (!is_small(memory->plan))
        return;
    if (memory->settings[WRITER]
            ? write_by_writer(memory, &reopened->files)
            : write_outputs(memory, addresses ? memory : callback, &reopened->files))
        reopen(memory, reopened);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned settings[SETTINGS];
    read_settings(data, size, settings);
    message body = body_of(data, size);
    run runs[] = {{.settings = settings},
                  {.settings = settings, .files.by_callback = true},
                  {0},
                  {.settings = settings}};
    exercise(&runs[0], &runs[1], &runs[2], &runs[3], &body);
    for (size_t i = 0; i < COUNT(runs); i++) {
        onnxsize_plan_free(runs[i].plan);
        onnxsize_model_free(runs[i].model);
        folder_free(&runs[i].files);
        REQUIRE(!runs[i].heap.blocks && runs[i].heap.peak <= FIXED_MEMORY + MEMORY_PER_BYTE * size);
    }
    message_free(&body);
    return 0;
}
