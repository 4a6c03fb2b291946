/* The edges of the ABI: NULL and out-of-range arguments, and structs from other releases. */
#include "harness.h"

#define E (&rig.error)

/* The call is refused both with an error to fill in and without one. */
#define REFUSED(function, ...)                                                                     \
    do {                                                                                           \
        FAILS(ARGUMENT, onnxsize_##function(__VA_ARGS__, E));                                      \
        assert_int_equal(onnxsize_##function(__VA_ARGS__, NULL), ONNXSIZE_ERROR_ARGUMENT);         \
    } while (0)

/* Likewise for a call that gives a handle, which must then be NULL. */
#define REFUSED_TO(handle, function, ...)                                                          \
    do {                                                                                           \
        memset(&(handle), -1, sizeof(void *));                                                     \
        REFUSED(function, __VA_ARGS__, &(handle));                                                 \
        assert_null(handle);                                                                       \
    } while (0)

static message *sample(void)
{
    return wire("doc_string{ *600 } graph{ initializer{ dims:4 data_type:2 name'w'"
                "  external_data{ key'location' value'w' } data_location:1 } }");
}

static onnxsize_model *sample_model(void)
{
    add_file("w", wire("*4"));
    return opened(sample());
}

static const int64_t four[] = {4};
static const onnxsize_payload payload = {.struct_size = sizeof payload,
                                         .type = ONNXSIZE_TYPE_UINT8,
                                         .rank = 1,
                                         .dims = four,
                                         .data = "abcd"};

TEST(opening_refuses_null_and_out_of_range)
{
    const message *bytes = sample();
    onnxsize_source source = {.struct_size = sizeof source, .size = 1};
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_model *model = NULL;
    REFUSED(measure, NULL, 1, &sizes);
    REFUSED(measure, bytes->data, bytes->size, NULL);
    REFUSED_TO(model, model_open_memory, NULL, 1, NULL);
    REFUSED(model_open_memory, bytes->data, bytes->size, NULL, NULL);
    REFUSED_TO(model, model_open, NULL, NULL);
    REFUSED_TO(model, model_open, &source, NULL);
    source.read = feed_read;
    REFUSED(model_open, &source, NULL, NULL);
    source.flags = 1U << 31;
    REFUSED_TO(model, model_open, &source, NULL);
    source.flags = 0;
    source.size = UINT64_MAX;
    REFUSED_TO(model, model_open, &source, NULL);
    onnxsize_open_options wrong[] = {rig.open, rig.open, rig.open};
    wrong[0].flags = 1U << 31;
    wrong[1].root = -1;
    wrong[2].root = ONNXSIZE_ROOT_TENSOR + 1;
    for (size_t i = 0; i < COUNT(wrong); i++)
        REFUSED_TO(model, model_open_memory, bytes->data, bytes->size, &wrong[i]);
}

TEST(the_largest_and_smallest_open_options_work_or_are_refused)
{
    static const uint64_t extremes[] = {0, UINT64_MAX};
    for (size_t i = 0; i < 4 * COUNT(extremes); i++) {
        const onnxsize_open_options defaults = rig.open;
        uint64_t *const fields[] = {&rig.open.max_tensors, &rig.open.max_location,
                                    &rig.open.read_size};
        if (i / 2 < COUNT(fields))
            *fields[i / 2] = extremes[i % 2];
        else
            rig.open.max_depth = (uint32_t)extremes[i % 2];
        onnxsize_model *model = NULL;
        const onnxsize_status status = try_open_feed(&(feed){.bytes = sample()}, &model);
        assert_true(!status || status == ONNXSIZE_ERROR_ARGUMENT ||
                    (status == ONNXSIZE_ERROR_LIMIT && !extremes[i % 2]));
        rig.open = defaults;
    }
}

TEST(looking_at_a_model_refuses_null_and_out_of_range)
{
    onnxsize_model *model = sample_model();
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    onnxsize_bulk bulk = {.struct_size = sizeof bulk};
    onnxsize_file file = {.struct_size = sizeof file};
    uint64_t number = 0;
    REFUSED(model_measure, NULL, 1, &sizes);
    REFUSED(model_measure, model, 1, NULL);
    REFUSED(model_tensor, NULL, 0, &tensor);
    REFUSED(model_tensor, model, 0, NULL);
    REFUSED(model_bulk, NULL, 0, &bulk);
    REFUSED(model_bulk, model, 0, NULL);
    REFUSED(model_file, NULL, 0, &file);
    REFUSED(model_file, model, 0, NULL);
    REFUSED(model_find, NULL, "w", &number);
    REFUSED(model_find, model, NULL, &number);
    REFUSED(model_find, model, "w", NULL);
    REFUSED(model_check, NULL, 1, NULL, NULL, &number);
    REFUSED(model_check, model, 1, NULL, NULL, NULL);
    REFUSED(model_bind, NULL, "w", &payload);
    REFUSED(model_bind, model, NULL, &payload);
    REFUSED(model_bind, model, "w", NULL);
    REFUSED(model_bind_at, NULL, 0, &payload);
    REFUSED(model_bind_at, model, 0, NULL);
    REFUSED(model_add, NULL, "v", &payload);
    REFUSED(model_add, model, NULL, &payload);
    REFUSED(model_add, model, "v", NULL);
    /* An index that is cut to 32 bits would be 0. */
    static const uint64_t indices[] = {1, UINT64_C(1) << 32, UINT64_MAX};
    for (size_t i = 0; i < COUNT(indices); i++) {
        onnxsize_reader *reader = NULL;
        REFUSED(model_tensor, model, indices[i], &tensor);
        REFUSED(model_bulk, model, indices[i], &bulk);
        REFUSED(model_file, model, indices[i], &file);
        REFUSED(model_bind_at, model, indices[i], &payload);
        REFUSED_TO(reader, reader_open_tensor, model, indices[i]);
    }
}

TEST(an_added_tensor_needs_a_type_and_a_sound_shape)
{
    onnxsize_model *model = sample_model();
    onnxsize_payload wrong[] = {payload, payload, payload, payload, payload};
    wrong[0].type = ONNXSIZE_TYPE_UNDEFINED;
    wrong[1].type = ONNXSIZE_TYPE_STRING;
    wrong[2].dims = NULL;
    wrong[3].dims = (const int64_t[]){-4};
    wrong[4].dims = (const int64_t[]){INT64_MAX};
    for (size_t i = 0; i < COUNT(wrong); i++)
        REFUSED(model_add, model, "v", &wrong[i]);
    assert_int_equal(onnxsize_model_tensor_count(model), 1);
}

TEST(planning_refuses_null_and_out_of_range)
{
    const onnxsize_model *model = sample_model();
    onnxsize_plan *plan = NULL;
    onnxsize_file file = {.struct_size = sizeof file};
    REFUSED_TO(plan, plan_create, NULL, NULL);
    REFUSED(plan_create, model, NULL, NULL);
    onnxsize_plan_options wrong[] = {rig.plan, rig.plan, rig.plan, rig.plan,
                                     rig.plan, rig.plan, rig.plan};
    wrong[0].flags = 1U << 31;
    wrong[1].external = -1;
    wrong[2].external = ONNXSIZE_EXTERNAL_IF_ASKED + 1;
    wrong[3].reserved = 1;
    wrong[4].align = (1 << 30) + 1;
    wrong[5].name = "";
    wrong[6].name = "folder/model.onnx";
    for (size_t i = 0; i < COUNT(wrong); i++)
        REFUSED_TO(plan, plan_create, model, &wrong[i]);
    plan = planned(model);
    REFUSED(plan_output, NULL, 0, &file);
    REFUSED(plan_output, plan, 0, NULL);
    REFUSED(plan_output, plan, UINT64_C(1) << 32, &file);
    REFUSED(plan_tensor, NULL, 0, NULL, NULL);
    REFUSED(plan_tensor, plan, 1, NULL, NULL);
    REFUSED(plan_verify, NULL);
    OK(onnxsize_plan_tensor(plan, 0, NULL, NULL, E));
    rig.plan.threshold = rig.plan.limit = rig.plan.shard_size = UINT64_MAX;
    written(planned(model), 0);
}

TEST(writing_refuses_null_and_out_of_range)
{
    const onnxsize_model *model = sample_model();
    const onnxsize_plan *plan = planned(model);
    const uint64_t outputs = onnxsize_plan_output_count(plan);
    const uint64_t end = output_at(plan, 0).bytes;
    capture *out = new_capture();
    REFUSED(plan_write, NULL, 0, capture_write, out, NULL);
    REFUSED(plan_write, plan, 0, NULL, out, NULL);
    REFUSED(plan_write, plan, outputs, capture_write, out, NULL);
    REFUSED(plan_write_range, NULL, 0, 0, 1, capture_write, out, NULL);
    REFUSED(plan_write_range, plan, 0, 0, 1, NULL, out, NULL);
    REFUSED(plan_write_range, plan, outputs, 0, 1, capture_write, out, NULL);
    REFUSED(plan_write_range, plan, 0, end, 1, capture_write, out, NULL);
    REFUSED(plan_write_range, plan, 0, 2, UINT64_MAX - 1, capture_write, out, NULL);
    REFUSED(plan_write_range, plan, 0, UINT64_MAX, 2, capture_write, out, NULL);
    OK(onnxsize_plan_write_range(plan, 0, end, 0, capture_write, out, NULL, E));
    onnxsize_write_options wrong[] = {rig.write, rig.write, rig.write, rig.write};
    wrong[0].chunk_size = 0;
    wrong[1].sync = -1;
    wrong[2].sync = ONNXSIZE_SYNC_NEVER + 1;
    wrong[3].reserved = 1;
    for (size_t i = 0; i < COUNT(wrong); i++) {
        REFUSED(plan_write, plan, 0, capture_write, out, &wrong[i]);
        REFUSED(stream_write, &payload, capture_write, out, &wrong[i]);
    }
    assert_int_equal(out->calls, 0);

    onnxsize_reader *reader = NULL;
    size_t size = 1;
    REFUSED_TO(reader, reader_open_output, NULL, 0);
    REFUSED_TO(reader, reader_open_output, plan, outputs);
    REFUSED(reader_open_output, plan, 0, NULL);
    REFUSED_TO(reader, reader_open_tensor, NULL, 0);
    REFUSED(reader_open_tensor, model, 0, NULL);
    reader = output_reader(plan, 0);
    REFUSED(reader_read, NULL, 0, &size, &size);
    REFUSED(reader_read, reader, 0, NULL, &size);
    REFUSED(reader_read, reader, 0, &size, NULL);
    assert_int_equal(pulled(reader, UINT64_MAX, 2)->size, 0);
}

static int32_t reserve_nothing(void *user, const onnxsize_tensor *tensor, void **data)
{
    (void)user, (void)tensor;
    *data = NULL;
    return 0;
}

TEST(streams_refuse_null_and_out_of_range)
{
    capture *out = new_capture();
    feed from = {.bytes = wire("@Tensor dims:4 data_type:2 raw_data{ *4 }")};
    uint64_t size = 0;
    REFUSED(stream_write, NULL, capture_write, out, NULL);
    REFUSED(stream_write, &payload, NULL, out, NULL);
    REFUSED(stream_proto_size, "w", NULL, &size);
    REFUSED(stream_proto_size, "w", &payload, NULL);
    REFUSED(stream_write_proto, "w", NULL, capture_write, out, NULL);
    REFUSED(stream_write_proto, "w", &payload, NULL, out, NULL);
    REFUSED(stream_read, ONNXSIZE_TYPE_UINT8, NULL, 4, feed_read, &from, NULL);
    REFUSED(stream_read, ONNXSIZE_TYPE_UINT8, &size, 4, NULL, &from, NULL);
    REFUSED(stream_read, ONNXSIZE_TYPE_FLOAT, &size, 3, feed_read, &from, NULL);
    REFUSED(stream_read, ONNXSIZE_TYPE_UINT8, &size, UINT64_MAX, feed_read, &from, NULL);
    REFUSED(stream_read_proto, ONNXSIZE_NONE, NULL, feed_read, &from, NULL);
    REFUSED(stream_read_proto, ONNXSIZE_NONE, reserve_nothing, NULL, &from, NULL);
    FAILS(MEMORY,
          onnxsize_stream_read_proto(ONNXSIZE_NONE, reserve_nothing, feed_read, &from, NULL, E));
}

TEST(functions_without_a_status_accept_anything)
{
    onnxsize_model_free(NULL);
    onnxsize_plan_free(NULL);
    onnxsize_reader_free(NULL);
    onnxsize_open_options_init(NULL, sizeof rig.open);
    onnxsize_plan_options_init(NULL, sizeof rig.plan);
    onnxsize_write_options_init(NULL, sizeof rig.write);
    assert_int_equal(onnxsize_model_tensor_count(NULL), 0);
    assert_int_equal(onnxsize_model_bulk_count(NULL), 0);
    assert_int_equal(onnxsize_model_file_count(NULL), 0);
    assert_int_equal(onnxsize_plan_output_count(NULL), 0);
    assert_int_equal(onnxsize_plan_tensor_count(NULL), 0);
    static const int32_t outside[] = {INT32_MIN, -1, 256 + 1, INT32_MAX};
    for (size_t i = 0; i < COUNT(outside); i++) {
        assert_int_equal(onnxsize_type_bits(outside[i]), 0);
        assert_null(onnxsize_name(outside[i], 0));
        assert_null(onnxsize_name(ONNXSIZE_NAMES_TYPE, outside[i]));
    }
    assert_int_equal(onnxsize_version(), ONNXSIZE_VERSION);
}

TEST(each_list_of_names_ends_with_its_last_constant)
{
    static const struct {
        int32_t names;
        int32_t last;
        const char *name;
    } lists[] = {{ONNXSIZE_NAMES_STATUS, ONNXSIZE_ERROR_INTERRUPTED, "interrupted"},
                 {ONNXSIZE_NAMES_TYPE, ONNXSIZE_TYPE_FLOAT6E3M2, "float6e3m2"},
                 {ONNXSIZE_NAMES_KIND, ONNXSIZE_KIND_OTHER, "other"},
                 {ONNXSIZE_NAMES_STORAGE, ONNXSIZE_STORAGE_UNCLEAR, "unclear"},
                 {ONNXSIZE_NAMES_PLACEMENT, ONNXSIZE_PLACEMENT_MEMORY, "memory"},
                 {ONNXSIZE_NAMES_REASON, ONNXSIZE_REASON_REFERRED, "referred"},
                 {ONNXSIZE_NAMES_SEVERITY, ONNXSIZE_SEVERITY_ERROR, "error"}};
    for (size_t i = 0; i < COUNT(lists); i++) {
        assert_string_equal(onnxsize_name(lists[i].names, lists[i].last), lists[i].name);
        assert_null(onnxsize_name(lists[i].names, lists[i].last + 1));
    }
}

enum { WRONG_CALLS = 17 };

/* Makes one wrong call, where a right one of its kind would be welcome. */
static void call_wrongly(onnxsize_builder *builder, unsigned which)
{
    static const char *const no_name[] = {NULL};
#define WRONG(function, ...)                                                                       \
    if (!which--)                                                                                  \
    onnxsize_builder_##function(builder, __VA_ARGS__)
    WRONG(text, -1, "text");
    WRONG(text, ONNXSIZE_TEXT_TYPE + 1, "text");
    WRONG(text, ONNXSIZE_TEXT_DOC, NULL);
    WRONG(metadata, NULL, "value");
    WRONG(begin_function, "local", NULL);
    onnxsize_builder_model_version(builder, 1);
    onnxsize_builder_opset(builder, "", 18);
    onnxsize_builder_begin_graph(builder, "g");
    WRONG(value, ONNXSIZE_VALUE_INFO + 1, "x", "float");
    WRONG(value, ONNXSIZE_VALUE_INPUT, NULL, "float");
    WRONG(tensor, "w", NULL);
    WRONG(tensor, NULL, &payload);
    WRONG(begin_sparse, NULL, 1);
    WRONG(begin_strings, "s", NULL, 1);
    WRONG(begin_node, "Op", NULL, 1, NULL, 0);
    WRONG(begin_node, "Op", NULL, 0, no_name, 1);
    onnxsize_builder_begin_node(builder, "Op", NULL, 0, NULL, 0);
    WRONG(begin_attribute, "a", ONNXSIZE_ATTRIBUTE_TYPES + 1);
    onnxsize_builder_begin_attribute(builder, "i", ONNXSIZE_ATTRIBUTE_INTS);
    WRONG(ints, NULL, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_attribute(builder, "f", ONNXSIZE_ATTRIBUTE_FLOATS);
    WRONG(floats, NULL, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_attribute(builder, "s", ONNXSIZE_ATTRIBUTE_STRINGS);
    WRONG(string, NULL, 1);
    for (int open_parts = 3; open_parts; open_parts--)
        onnxsize_builder_end(builder);
}

TEST(the_builder_refuses_null_and_out_of_range)
{
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;
    REFUSED(builder_create, 10, NULL, NULL);
    REFUSED_TO(model, builder_finish, NULL);
    for (unsigned which = 0; which <= WRONG_CALLS; which++) {
        call_wrongly(NULL, which);
        OK(onnxsize_builder_create(10, &rig.allocator, &builder, E));
        call_wrongly(builder, which);
        REFUSED(builder_finish, builder, NULL);
        assert_int_equal(onnxsize_builder_finish(builder, &model, NULL),
                         which < WRONG_CALLS ? ONNXSIZE_ERROR_ARGUMENT : ONNXSIZE_OK);
        onnxsize_builder_free(builder);
        onnxsize_model_free(model);
    }
    onnxsize_builder_free(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(opening_refuses_null_and_out_of_range),
        RUN(the_largest_and_smallest_open_options_work_or_are_refused),
        RUN(looking_at_a_model_refuses_null_and_out_of_range),
        RUN(an_added_tensor_needs_a_type_and_a_sound_shape),
        RUN(planning_refuses_null_and_out_of_range),
        RUN(writing_refuses_null_and_out_of_range),
        RUN(streams_refuse_null_and_out_of_range),
        RUN(functions_without_a_status_accept_anything),
        RUN(each_list_of_names_ends_with_its_last_constant),
        RUN(the_builder_refuses_null_and_out_of_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
