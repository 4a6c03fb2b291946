/* Many threads on one model and one plan. It means most under ThreadSanitizer, where
 * tests/fuzz/test_fuzz.py runs it. cmocka's assertions are for one thread, so workers use REQUIRE.
 */
#include <pthread.h>

#include "harness.h"

enum { THREADS = 8, ROUNDS = 10, GRAPHS = 10, SIZE = 3000, OUTPUTS = 2 };

/* Workers only read these. The expected bytes come from another model, so that whatever the library
 * leaves until it is first asked for happens among the threads. */
static const message *weights;
static const message *expected[OUTPUTS];
static const onnxsize_model *shared_model;
static const onnxsize_plan *shared_plan;

static int32_t read_message(void *user, uint64_t offset, void *buffer, size_t *size)
{
    message_read(user, offset, buffer, *size);
    return 0;
}

static int32_t resolve(void *user, const char *location, onnxsize_source *source,
                       onnxsize_error *error)
{
    (void)user, (void)location, (void)error;
    source->size = weights->size;
    source->read = read_message;
    source->user = (void *)weights;
    return 0;
}

static onnxsize_model *open_shared(const message *bytes)
{
    static const int64_t dims[] = {30, 100};
    static const int64_t strides[] = {1, 30};
    const onnxsize_source source = {.struct_size = sizeof source,
                                    .size = bytes->size,
                                    .read = read_message,
                                    .user = (void *)bytes};
    const onnxsize_payload view = {.struct_size = sizeof view,
                                   .type = ONNXSIZE_TYPE_UINT8,
                                   .rank = 2,
                                   .dims = dims,
                                   .strides = strides,
                                   .data = weights->data};
    onnxsize_model *model = NULL;
    OK(onnxsize_model_open(&source, &rig.open, &model, &rig.error));
    OK(onnxsize_model_add(model, "view", &view, &rig.error));
    return model;
}

static void require_output(const onnxsize_plan *plan, uint64_t output, size_t offset)
{
    const message *whole = expected[output];
    capture out = {0};
    REQUIRE(!onnxsize_plan_write(plan, output, capture_write, &out, NULL, NULL));
    REQUIRE(out.bytes.size == whole->size && !memcmp(out.bytes.data, whole->data, whole->size));
    onnxsize_reader *reader = NULL;
    size_t size = whole->size;
    REQUIRE(!onnxsize_reader_open_output(plan, output, &reader, NULL));
    REQUIRE(!onnxsize_reader_read(reader, offset, out.bytes.data, &size, NULL));
    REQUIRE(size == whole->size - offset && !memcmp(out.bytes.data, whole->data + offset, size));
    onnxsize_reader_free(reader);
    message_free(&out.bytes);
}

static void require_model(void)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    uint64_t errors = 1;
    REQUIRE(!onnxsize_model_measure(shared_model, ONNXSIZE_LIMIT, &sizes, NULL));
    REQUIRE(!onnxsize_model_check(shared_model, ONNXSIZE_LIMIT, NULL, NULL, &errors, NULL));
    REQUIRE(!errors && sizes.tensor_count == 3 * GRAPHS + 1);
    for (uint64_t i = 0; i < sizes.tensor_count; i++) {
        onnxsize_tensor tensor = {.struct_size = sizeof tensor};
        onnxsize_reader *reader = NULL;
        uint8_t bytes[SIZE];
        size_t size = sizeof bytes;
        REQUIRE(!onnxsize_model_tensor(shared_model, i, &tensor, NULL) && *tensor.path);
        REQUIRE(!onnxsize_plan_tensor(shared_plan, i, &tensor, NULL, NULL));
        REQUIRE(!onnxsize_reader_open_tensor(shared_model, i, &reader, NULL));
        REQUIRE(!onnxsize_reader_read(reader, 0, bytes, &size, NULL) && size == tensor.bytes);
        onnxsize_reader_free(reader);
    }
}

static void *work(void *unused)
{
    for (size_t round = 0; round < ROUNDS; round++) {
        onnxsize_plan *own = NULL;
        require_model();
        require_output(shared_plan, round % OUTPUTS, round);
        REQUIRE(!onnxsize_plan_create(shared_model, &rig.plan, &own, NULL));
        require_output(own, round % OUTPUTS, round);
        onnxsize_plan_free(own);
    }
    return unused;
}

TEST(many_threads_get_the_same_bytes_from_one_plan)
{
    message *bytes = wire("ir_version:8 opset_import{}");
    for (unsigned i = 0; i < GRAPHS; i++)
        wire_append(bytes,
                    "graph{ node{ op_type'If' attribute{ name'g' g{"
                    "initializer{ dims:3000 data_type:2 name'raw' raw_data{ *3000/%u } }"
                    "initializer{ dims:3 dims:3 data_type:7 int64_data{ %u 2 3 4 5 6 7 8 -9 } }"
                    "initializer{ dims:3000 data_type:2 name'file' data_location:1"
                    "  external_data{ key'location' value'old%u' } } } } } }",
                    i, i, i);
    weights = wire("*%d", SIZE);
    onnxsize_open_options_init(&rig.open, sizeof rig.open);
    rig.open.resolve = resolve;
    rig.plan.threshold = 0;
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP;
    onnxsize_model *models[2];
    onnxsize_plan *plans[2];
    for (size_t i = 0; i < COUNT(models); i++) {
        models[i] = open_shared(bytes);
        OK(onnxsize_plan_create(models[i], &rig.plan, &plans[i], &rig.error));
    }
    for (size_t i = 0; i < OUTPUTS; i++)
        expected[i] = written(plans[0], i);
    shared_model = models[1];
    shared_plan = plans[1];

    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_false(pthread_create(&threads[i], NULL, work, NULL));
    for (size_t i = 0; i < THREADS; i++)
        assert_false(pthread_join(threads[i], NULL));
    for (size_t i = 0; i < COUNT(models); i++) {
        onnxsize_plan_free(plans[i]);
        onnxsize_model_free(models[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(many_threads_get_the_same_bytes_from_one_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
