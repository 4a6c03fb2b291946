/* The builder on any sequence of calls. It must refuse the sequence, or give a model that is
 * written at its planned size and reopens with the same tensors.
 *
 * Each step is a call. The hex digits of its number, from the right, choose its arguments. The body
 * is a list of texts, parted by ';', for names and types; digit 0 chooses NULL, and 1 the first. */
#include <string.h>

#include "fuzz.h"

enum {
    GRAPH,
    FUNCTION,
    NODE,
    ATTRIBUTE,
    SPARSE,
    STRINGS,
    END,
    TEXT,
    VERSION,
    OPSET,
    METADATA,
    VALUE,
    SHAPE,
    TENSOR,
    INTS,
    FLOATS,
    STRING,
    CALLS
};

const char *const fuzz_words[CALLS] = {
    "graph", "function", "node",  "attribute", "sparse", "strings", "end",    "text",  "version",
    "opset", "metadata", "value", "shape",     "tensor", "ints",    "floats", "string"};
const size_t fuzz_word_count = CALLS;

enum { DIGITS = 4, DIGIT_VALUES = 16, MOST_DIMS = DIGITS - 1, WIDEST_ELEMENT = 16 };

/* The lengths that a digit can give a dimension. No tensor of them passes MOST_BYTES unless it is
 * far too large to have any. */
static const int64_t lengths[DIGIT_VALUES] = {
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, -1, INT64_C(1) << 32, INT64_MAX};

enum { NO_BYTES, POINTER, TRANSPOSED, BROADCAST, BY_CALLBACK, UNPACKED, SWAPPED, FORMS };

typedef struct script {
    onnxsize_builder *builder;
    const char *texts[DIGIT_VALUES];
    int64_t dims[MOST_DIMS]; /* from the last `shape`: its rank, then each length */
    size_t rank;
} script;

static uint8_t weights[MOST_BYTES];

static int32_t read_weights(void *user, uint64_t offset, void *buffer, size_t *size)
{
    (void)user;
    REQUIRE(*size && offset + *size <= sizeof weights);
    memcpy(buffer, weights + offset, *size);
    return 0;
}

static bool fits_the_weights(const script *it)
{
    for (size_t i = 0; i < it->rank; i++)
        if (it->dims[i] > INT32_MAX)
            return false;
    return true;
}

/* The digits after the first FORMS give the same forms, copied. */
static void add_tensor(const script *it, const char *name, unsigned digit, int32_t type)
{
    unsigned form = digit % FORMS;
    int64_t strides[MOST_DIMS] = {0};
    onnxsize_payload payload = {
        .struct_size = sizeof payload, .type = type, .rank = (uint32_t)it->rank, .dims = it->dims};
    if (!fits_the_weights(it))
        form = NO_BYTES;
    for (size_t i = 0; form == TRANSPOSED && i < it->rank; i++)
        strides[i] = i ? strides[i - 1] * it->dims[i - 1] : WIDEST_ELEMENT;
    payload.strides = form == TRANSPOSED || form == BROADCAST ? strides : NULL;
    payload.read = form == BY_CALLBACK ? read_weights : NULL;
    payload.data = form == BY_CALLBACK || form == NO_BYTES ? NULL : weights;
    payload.flags = form == UNPACKED  ? ONNXSIZE_PAYLOAD_UNPACKED
                    : form == SWAPPED ? ONNXSIZE_PAYLOAD_BIG_ENDIAN
                                      : 0;
    payload.flags |= digit < FORMS ? 0 : ONNXSIZE_PAYLOAD_COPY;
    onnxsize_builder_tensor(it->builder, name, &payload);
}

static void call(script *it, step next)
{
    static const float floats[DIGIT_VALUES] = {1.5F, -2.0F};
    onnxsize_builder *builder = it->builder;
    unsigned digit[DIGITS];
    const char *text[DIGITS];
    for (size_t i = 0; i < DIGITS; i++) {
        digit[i] = next.number >> 4 * i & (DIGIT_VALUES - 1);
        text[i] = it->texts[digit[i]];
    }
    switch (next.word) {
    case GRAPH:
        onnxsize_builder_begin_graph(builder, text[0]);
        break;
    case FUNCTION:
        onnxsize_builder_begin_function(builder, text[1], text[0]);
        break;
    case NODE:
        onnxsize_builder_begin_node(builder, text[0], text + 1, digit[3] % 3, text + 2,
                                    digit[3] / 3 % 3);
        break;
    case ATTRIBUTE:
        onnxsize_builder_begin_attribute(builder, text[0], (int32_t)digit[1]);
        break;
    case SPARSE:
        onnxsize_builder_begin_sparse(builder, it->dims, it->rank);
        break;
    case STRINGS:
        onnxsize_builder_begin_strings(builder, text[0], it->dims, it->rank);
        break;
    case END:
        onnxsize_builder_end(builder);
        break;
    case TEXT:
        onnxsize_builder_text(builder, (int32_t)digit[1], text[0]);
        break;
    case VERSION:
        onnxsize_builder_model_version(builder, lengths[digit[0]]);
        break;
    case OPSET:
        onnxsize_builder_opset(builder, text[0], lengths[digit[1]]);
        break;
    case METADATA:
        onnxsize_builder_metadata(builder, text[0], text[1]);
        break;
    case VALUE:
        onnxsize_builder_value(builder, (int32_t)digit[2], text[0], text[1]);
        break;
    case SHAPE:
        it->rank = digit[0] % (MOST_DIMS + 1);
        for (size_t i = 0; i < MOST_DIMS; i++)
            it->dims[i] = lengths[digit[i + 1]];
        break;
    case TENSOR:
        add_tensor(it, text[0], digit[1], (int32_t)(next.number >> 8));
        break;
    case INTS:
        onnxsize_builder_ints(builder, lengths + DIGIT_VALUES - digit[0], digit[0]);
        break;
    case FLOATS:
        onnxsize_builder_floats(builder, floats, digit[0]);
        break;
    default:
        onnxsize_builder_string(builder, weights, next.number % MOST_BYTES / DIGIT_VALUES);
    }
}

static void require_round_trip(const onnxsize_model *model)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_sizes sizes_again = sizes;
    uint64_t problems = 0;
    REQUIRE(!onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, NULL));
    REQUIRE(!onnxsize_model_check(model, ONNXSIZE_LIMIT, NULL, NULL, &problems, NULL));
    if (sizes.missing_bytes || sizes.model_bytes > MOST_BYTES)
        return;
    onnxsize_plan *plan = NULL;
    onnxsize_model *again = NULL;
    capture out = {0};
    REQUIRE(!onnxsize_plan_create(model, NULL, &plan, NULL));
    REQUIRE(!onnxsize_plan_write(plan, 0, capture_write, &out, NULL, NULL));
    REQUIRE(out.bytes.size == sizes.model_bytes);
    REQUIRE(!onnxsize_model_open_memory(out.bytes.data, out.bytes.size, NULL, &again, NULL));
    REQUIRE(!onnxsize_model_measure(again, ONNXSIZE_LIMIT, &sizes_again, NULL));
    sizes_again.mappable_bytes = sizes.mappable_bytes; /* the weights lie elsewhere now */
    REQUIRE(!memcmp(&sizes, &sizes_again, sizeof sizes));
    REQUIRE(digest_tensors(again) == digest_tensors(model));
    onnxsize_model_free(again);
    onnxsize_plan_free(plan);
    message_free(&out.bytes);
}

static void split_texts(script *it, message *body)
{
    message_append(body, "", 1);
    char *rest = (char *)body->data;
    for (size_t i = 1; i < DIGIT_VALUES; i++) {
        it->texts[i] = rest;
        rest += strcspn(rest, ";");
        if (*rest)
            *rest++ = '\0';
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { IR_VERSION = 10 };
    if (!weights[0])
        pattern_fill(0, 0, weights, sizeof weights);
    message body = body_of(data, size);
    script it = {0};
    split_texts(&it, &body);
    heap counts = {0};
    const onnxsize_allocator allocator = heap_allocator(&counts);
    REQUIRE(!onnxsize_builder_create(IR_VERSION, &allocator, &it.builder, NULL));
    for (size_t i = 0, count = step_count(data, size); i < count; i++)
        call(&it, step_at(data, i));
    message_free(&body);
    onnxsize_error error;
    onnxsize_model *model = NULL;
    const onnxsize_status status = onnxsize_builder_finish(it.builder, &model, &error);
    onnxsize_builder_free(it.builder);
    REQUIRE(!explained(status, &error) == (model != NULL));
    if (model)
        require_round_trip(model);
    onnxsize_model_free(model);
    REQUIRE(!counts.blocks);
    return 0;
}
