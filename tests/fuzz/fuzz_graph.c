/* Reads the graph of any bytes, from memory and through a callback, and the two must agree. Then
 * detaches the model and attaches it again, which must give the same graph and tensors. The steps
 * are settings. */
#include <string.h>

#include "fuzz.h"

enum { ROOT, READ_SIZE, ADD, DETACH, ATTACH, EDIT, SETTINGS };

const char *const fuzz_words[SETTINGS] = {"root", "read_size", "add", "detach", "attach", "edit"};
const size_t fuzz_word_count = SETTINGS;

enum { MOST_NUMBERS = 8, FIXED_MEMORY = 8 << 20, MEMORY_PER_BYTE = 1024 };

#define KIND(name) (1U << ONNXSIZE_PART_##name)
#define IN_VALUE (KIND(TYPE) | KIND(DIM))
#define IN_NODE (KIND(METADATA) | KIND(INPUT) | KIND(OUTPUT) | KIND(ATTRIBUTE))

/* What each kind of part holds. */
static const unsigned holds[ONNXSIZE_PART_DIM + 1] = {
    [ONNXSIZE_PART_MODEL] = KIND(OPSET) | KIND(METADATA) | KIND(FUNCTION) | KIND(GRAPH),
    [ONNXSIZE_PART_FUNCTION] =
        IN_NODE | KIND(OPSET) | KIND(NODE) | KIND(VALUE_INFO) | KIND(PARAMETER),
    [ONNXSIZE_PART_GRAPH] = KIND(METADATA) | KIND(NODE) | KIND(INPUT) | KIND(OUTPUT) |
                            KIND(VALUE_INFO) | KIND(TENSOR) | KIND(SPARSE),
    [ONNXSIZE_PART_NODE] = IN_NODE,
    [ONNXSIZE_PART_ATTRIBUTE] =
        KIND(GRAPH) | KIND(TENSOR) | KIND(SPARSE) | KIND(STRING) | KIND(TYPE),
    [ONNXSIZE_PART_SPARSE] = KIND(TENSOR),
    [ONNXSIZE_PART_INPUT] = IN_VALUE,
    [ONNXSIZE_PART_OUTPUT] = IN_VALUE,
    [ONNXSIZE_PART_VALUE_INFO] = IN_VALUE,
    [ONNXSIZE_PART_TYPE] = IN_VALUE,
};

typedef struct run {
    const unsigned *settings;
    heap heap;
    folder files;
    onnxsize_error error;
} run;

/* Appends all that a part says and holds, but for tensors' indices, which a save may change. */
/* NOLINTNEXTLINE(misc-no-recursion): an input is too short to nest deeply */
static void describe(onnxsize_graph_reader *reader, const onnxsize_model *model,
                     const onnxsize_part *part, message *out)
{
    const onnxsize_string texts[] = {part->name,   part->text,          part->op_type,
                                     part->domain, part->overload,      part->reference,
                                     part->doc,    part->producer_name, part->producer_version};
    for (size_t i = 0; i < COUNT(texts); i++) {
        REQUIRE(texts[i].data);
        message_varint(out, texts[i].size);
        message_append(out, texts[i].data, texts[i].size);
    }
    message_append(out, part, offsetof(onnxsize_part, index));
    REQUIRE(part->index < onnxsize_model_tensor_count(model) ||
            (part->index == ONNXSIZE_NONE && part->kind != ONNXSIZE_PART_TENSOR));
    int64_t ints[MOST_NUMBERS] = {0};
    float floats[MOST_NUMBERS] = {0};
    message_varint(out,
                   onnxsize_graph_numbers(reader, part, ONNXSIZE_TYPE_INT64, ints, COUNT(ints)));
    message_varint(
        out, onnxsize_graph_numbers(reader, part, ONNXSIZE_TYPE_FLOAT, floats, COUNT(floats)));
    message_append(out, ints, sizeof ints);
    message_append(out, floats, sizeof floats);

    onnxsize_part inner = {.struct_size = sizeof inner};
    for (int32_t kind = 1; kind < (int32_t)COUNT(holds); kind++)
        while (holds[part->kind] >> kind & 1 && onnxsize_graph_next(reader, part, kind, &inner))
            describe(reader, model, &inner, out);
    message_varint(out, 0);
}

static message graph_of(run *it, const onnxsize_model *model)
{
    static const int32_t roots[] = {[ONNXSIZE_ROOT_MODEL] = ONNXSIZE_PART_MODEL,
                                    [ONNXSIZE_ROOT_GRAPH] = ONNXSIZE_PART_GRAPH,
                                    [ONNXSIZE_ROOT_TENSOR] = ONNXSIZE_PART_TENSOR};
    message out = {0};
    onnxsize_graph_reader *reader = NULL;
    onnxsize_part root = {.struct_size = sizeof root};
    REQUIRE(!onnxsize_graph_open(model, &reader, NULL));
    REQUIRE(onnxsize_graph_next(reader, NULL, roots[it->settings[ROOT] % COUNT(roots)], &root));
    describe(reader, model, &root, &out);
    const onnxsize_status status = explained(onnxsize_graph_status(reader, &it->error), &it->error);
    REQUIRE(status == ONNXSIZE_OK || status == ONNXSIZE_ERROR_FORMAT);
    onnxsize_graph_free(reader);
    return out;
}

static void require_same_graph(run *it, const onnxsize_model *a, const onnxsize_model *b)
{
    message graphs[] = {graph_of(it, a), graph_of(it, b)};
    REQUIRE(same_bytes(&graphs[0], &graphs[1]));
    message_free(&graphs[0]);
    message_free(&graphs[1]);
}

/* From `bytes`, or if there is a feed, through that. NULL if they are no model. */
static onnxsize_model *open_model(run *it, const message *bytes, feed *from)
{
    const onnxsize_allocator allocator = heap_allocator(&it->heap);
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.root = (int32_t)(it->settings[ROOT] % (ONNXSIZE_ROOT_TENSOR + 1));
    options.read_size = it->settings[READ_SIZE] + 1;
    options.allocator = &allocator;
    options.resolve = folder_resolve;
    options.close = folder_close;
    options.user = &it->files;
    const onnxsize_source source = from ? feed_source(from)
                                        : (onnxsize_source){.struct_size = sizeof source,
                                                            .size = bytes->size,
                                                            .data = bytes->data};
    onnxsize_model *model = NULL;
    explained(onnxsize_model_open(&source, &options, &model, &it->error), &it->error);
    return model;
}

/* Each bit of `add` adds an initializer, which may replace an input. */
static void add_weights(run *it, onnxsize_model *model)
{
    static const int64_t dims[] = {300};
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .type = ONNXSIZE_TYPE_FLOAT,
                                      .rank = 1,
                                      .dims = dims,
                                      .data = it->files.files[0].bytes.data};
    for (unsigned i = 0; i < 4; i++)
        if (it->settings[ADD] >> i & 1)
            explained(
                onnxsize_model_add(model, (char[]){(char)('w' + i), '\0'}, &payload, &it->error),
                &it->error);
}

static bool has_only_plain_tensors(const onnxsize_model *model)
{
    for (uint64_t i = 0; i < onnxsize_model_tensor_count(model); i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        REQUIRE(!onnxsize_model_tensor(model, i, &tensor, NULL));
        if (tensor.bytes > MOST_BYTES || (tensor.location && strcmp(tensor.location, "a") != 0))
            return false;
    }
    return true;
}

/* Unless `edit` is 0, it picks a byte of the small message to change, as a tool might. */
static void round_trip(run *it, const onnxsize_model *from)
{
    const unsigned edit = it->settings[EDIT];
    capture small = {0};
    onnxsize_model *model = NULL;
    if (!explained(onnxsize_model_detach(from, "k", it->settings[DETACH] % 2, capture_write, &small,
                                         &it->error),
                   &it->error)) {
        if (edit && small.bytes.size)
            small.bytes.data[edit % small.bytes.size]++;
        model = small.bytes.size ? open_model(it, &small.bytes, NULL) : NULL;
        REQUIRE(model || edit || !small.bytes.size);
    }
    if (model) {
        const uint32_t flags = it->settings[ATTACH] % (2 * ONNXSIZE_ATTACH_SATURATE);
        const onnxsize_status status =
            explained(onnxsize_model_attach(model, from, "k", flags, &it->error), &it->error);
        REQUIRE(edit || status != ONNXSIZE_ERROR_REFUSED);
        if (!edit)
            require_same_graph(it, model, from);
        if (!edit && status == ONNXSIZE_OK)
            REQUIRE(digest_tensors(model) == digest_tensors(from));
    }
    onnxsize_model_free(model);
    message_free(&small.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned settings[SETTINGS];
    read_settings(data, size, settings);
    message body = body_of(data, size);
    run it = {.settings = settings};
    message_write(folder_add(&it.files, "a"), "*2048");
    feed from = {.bytes = &body};
    onnxsize_model *in_memory = open_model(&it, &body, NULL);
    onnxsize_model *by_callback = open_model(&it, &body, &from);
    REQUIRE(!in_memory == !by_callback);
    if (in_memory) {
        add_weights(&it, in_memory);
        add_weights(&it, by_callback);
        require_same_graph(&it, in_memory, by_callback);
        if (has_only_plain_tensors(in_memory))
            round_trip(&it, by_callback);
    }
    onnxsize_model_free(in_memory);
    onnxsize_model_free(by_callback);
    folder_free(&it.files);
    REQUIRE(!it.heap.blocks && it.heap.peak <= FIXED_MEMORY + MEMORY_PER_BYTE * size);
    message_free(&body);
    return 0;
}
