/* Binding: each form of payload, what is borrowed and when, and what is refused. */
#include "harness.h"

static const char skeleton[] =
    "ir_version:8 graph{ initializer{ dims:2 dims:3 data_type:4 name'w' } }";

static const int64_t two_by_three[] = {2, 3};

static void bind(onnxsize_model *model, const char *name, onnxsize_payload payload)
{
    payload.struct_size = sizeof payload;
    OK(onnxsize_model_bind(model, name, &payload, &rig.error));
}

static onnxsize_payload shaped(const void *data)
{
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .type = ONNXSIZE_TYPE_UINT16,
                              .rank = 2,
                              .dims = two_by_three,
                              .data = data};
}

/* Binds `w`, which must then hold 0x0101, 0x0102 and so on. */
static void expect_counting(onnxsize_payload payload)
{
    const char *raw = "<1 1 2 1 3 1 4 1 5 1 6 1>";
    const message *whole = wire(
        "ir_version:8 graph{ initializer{ dims:2 dims:3 data_type:4 name'w' raw_data{ %s } } }",
        raw);
    onnxsize_model *model = opened(wire(skeleton));
    bind(model, "w", payload);
    assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_BOUND);
    assert_int_equal(sizes_of(model).model_bytes, whole->size);
    assert_int_equal(sizes_of(model).missing_bytes, 0);
    SAME_BYTES(tensor_bytes(model, 0), wire(raw));
    SAME_BYTES(written(planned(model), 0), whole);
}

TEST(memory_is_written_little_endian_from_any_order)
{
    static const uint16_t host[] = {0x101, 0x102, 0x103, 0x104, 0x105, 0x106};
    expect_counting(shaped(host));
    expect_counting((onnxsize_payload){.data = host, .size = sizeof host});
    expect_counting(payload_of(wire("<1 1 2 1 3 1 4 1 5 1 6 1>")));
    onnxsize_payload big = shaped(wire("<1 1 1 2 1 3 1 4 1 5 1 6>")->data);
    big.flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN;
    expect_counting(big);
}

TEST(a_view_is_gathered)
{
    static const uint16_t transposed[] = {0x101, 0x104, 0x102, 0x105, 0x103, 0x106};
    static const uint16_t reversed[] = {0x106, 0x105, 0x104, 0x103, 0x102, 0x101};
    onnxsize_payload view = shaped(transposed);
    view.strides = (const int64_t[]){2, 4};
    expect_counting(view);
    view.data = &reversed[5];
    view.strides = (const int64_t[]){-6, -2};
    expect_counting(view);
}

TEST(a_callback_or_a_range_of_a_source_is_read)
{
    static uint16_t host[] = {0x101, 0x102, 0x103, 0x104, 0x105, 0x106};
    feed values = {.bytes = &(message){.data = (uint8_t *)host, .size = sizeof host}, .most = 5};
    expect_counting((onnxsize_payload){.size = sizeof host, .read = feed_read, .user = &values});
    feed file = {.bytes = wire("*7 <1 1 2 1 3 1 4 1 5 1 6 1> *3")};
    onnxsize_source source = feed_source(&file);
    expect_counting((onnxsize_payload){.size = sizeof host, .offset = 7, .source = &source});
    feed big = {.bytes = wire("<1 1 1 2 1 3 1 4 1 5 1 6>")};
    const onnxsize_source swapped = feed_source(&big);
    expect_counting((onnxsize_payload){
        .flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN, .size = sizeof host, .source = &swapped});
    source.read = NULL;
    source.data = file.bytes->data;
    expect_counting((onnxsize_payload){.size = sizeof host, .offset = 7, .source = &source});
}

TEST(small_elements_are_packed_lowest_bits_first)
{
    static const struct {
        int32_t type;
        const char *packed;
    } cases[] = {{ONNXSIZE_TYPE_INT2, "<39 01>"},
                 {ONNXSIZE_TYPE_INT4, "<21 0f 01>"},
                 {ONNXSIZE_TYPE_FLOAT6E2M3, "<81 f0 03 01>"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        onnxsize_model *model =
            opened(wire("graph{ initializer{ dims:5 data_type:%d name'w' } }", (int)cases[i].type));
        onnxsize_payload payload = payload_of(wire("<01 02 ff 00 01>"));
        payload.flags = ONNXSIZE_PAYLOAD_UNPACKED;
        bind(model, "w", payload);
        SAME_BYTES(tensor_bytes(model, 0), wire(cases[i].packed));
    }
}

TEST(dims_strides_and_the_source_are_copied)
{
    int64_t dims[] = {2, 3};
    int64_t strides[] = {0, 2};
    onnxsize_model *model = opened(wire(skeleton));
    onnxsize_payload payload = payload_of(wire("<1 0 2 0 3 0>"));
    payload.size = 0;
    payload.type = ONNXSIZE_TYPE_UINT16;
    payload.rank = 2;
    payload.dims = dims;
    payload.strides = strides;
    OK(onnxsize_model_add(model, "view", &payload, &rig.error));
    onnxsize_source source = {.struct_size = sizeof source, .size = 12, .data = wire("*12")->data};
    bind(model, "w", (onnxsize_payload){.size = 12, .source = &source});
    memset(dims, -1, sizeof dims);
    memset(strides, -1, sizeof strides);
    memset(&source, -1, sizeof source);
    SAME_BYTES(tensor_bytes(model, 0), wire("*12"));
    SAME_BYTES(tensor_bytes(model, 1), wire("<1 0 2 0 3 0 1 0 2 0 3 0>"));
}

TEST(a_payload_that_does_not_suit_is_refused_by_name_and_changes_nothing)
{
    const message *bytes = wire("*13");
    const onnxsize_source source = {.struct_size = sizeof source, .size = 13, .data = bytes->data};
    const onnxsize_payload wrong[] = {
        {.data = bytes->data, .size = 11},
        {.data = bytes->data, .size = 13},
        {.data = bytes->data, .type = ONNXSIZE_TYPE_INT16, .rank = 2, .dims = two_by_three},
        {.data = bytes->data, .type = ONNXSIZE_TYPE_UINT16, .rank = 1, .dims = two_by_three},
        {.data = bytes->data, .type = ONNXSIZE_TYPE_UINT16, .rank = 2, .dims = (int64_t[]){3, 2}},
        {.data = bytes->data, .type = ONNXSIZE_TYPE_UINT16, .rank = 2},
        {.data = bytes->data, .size = 12, .read = feed_read},
        {.data = bytes->data, .size = 12, .flags = 1U << 16},
        {.data = bytes->data,
         .size = 12,
         .flags = ONNXSIZE_PAYLOAD_BIG_ENDIAN | ONNXSIZE_PAYLOAD_LITTLE_ENDIAN},
        {.read = feed_read, .size = 12, .rank = 2, .strides = two_by_three},
        {.source = &source, .size = 12, .offset = UINT64_MAX - 5},
        {.source = &source, .size = 12, .offset = 2},
        {.data = bytes->data, .size = 12, .offset = 1},
        {.size = 12},
    };
    onnxsize_model *model = opened(wire(skeleton));
    for (size_t i = 0; i < COUNT(wrong); i++) {
        onnxsize_payload payload = wrong[i];
        payload.struct_size = sizeof payload;
        const onnxsize_status status = onnxsize_model_bind(model, "w", &payload, &rig.error);
        assert_true(status == ONNXSIZE_ERROR_ARGUMENT ||
                    (status == ONNXSIZE_ERROR_TRUNCATED && payload.source));
        SAYS("\"w\"");
        assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_MISSING);
    }
    const onnxsize_payload right = shaped(bytes->data);
    FAILS(NOT_FOUND, onnxsize_model_bind(model, "v", &right, &rig.error));
}

TEST(a_tensor_without_data_stops_a_whole_output_but_not_other_ranges)
{
    onnxsize_model *model =
        opened(wire("graph{ initializer{ dims:1024 data_type:2 name'mine' }"
                    "       initializer{ dims:1024 data_type:2 name'theirs' } }"));
    bind(model, "mine", payload_of(wire("*1024")));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    const onnxsize_plan *plan = planned(model);
    capture *out = new_capture();
    FAILS(NO_DATA, onnxsize_plan_verify(plan, &rig.error));
    for (uint64_t output = 0; output < 2; output++) {
        FAILS(NO_DATA, onnxsize_plan_write(plan, output, capture_write, out, NULL, &rig.error));
        SAYS("\"theirs\"");
    }
    assert_int_equal(out->calls, 0);
    OK(onnxsize_plan_write_range(plan, 1, 0, 1024, capture_write, out, NULL, &rig.error));
    SAME_BYTES(&out->bytes, wire("*1024"));
    FAILS(NO_DATA,
          onnxsize_plan_write_range(plan, 1, 1, 1024, capture_write, out, NULL, &rig.error));
    onnxsize_reader *reader = NULL;
    FAILS(NO_DATA, onnxsize_reader_open_tensor(model, 1, &reader, &rig.error));
}

TEST(a_flat_payload_is_held_to_its_type_and_size_alone)
{
    onnxsize_payload flat = payload_of(wire("*12"));
    flat.flags |= ONNXSIZE_PAYLOAD_FLAT;
    const message *whole =
        wire("graph{ initializer{ dims:2 dims:3 data_type:4 name'w' raw_data{ *12 } } }");
    const message *forms[] = {wire("graph{ initializer{ dims:2 dims:3 data_type:4 name'w' } }"),
                              wire("graph{ 11{ 1'w' 2{ 1{ 1:4 2{ 1{ 1:2 } 1{ 1:3 } } } } } }")};
    for (size_t i = 0; i < COUNT(forms); i++) {
        onnxsize_model *model = opened(forms[i]);
        flat.type = ONNXSIZE_TYPE_INT16;
        FAILS(ARGUMENT, onnxsize_model_bind(model, "w", &flat, &rig.error));
        flat.type = ONNXSIZE_TYPE_UINT16;
        flat.size = 0;
        FAILS(ARGUMENT, onnxsize_model_bind(model, "w", &flat, &rig.error));
        flat.size = 12;
        FAILS(ARGUMENT, onnxsize_model_add(model, "new", &flat, &rig.error));
        assert_int_equal(sizes_of(model).model_bytes, forms[i]->size);
        bind(model, "w", flat);
        SAME_BYTES(written(planned(model), 0), whole);
    }
    FAILS(ARGUMENT, onnxsize_stream_write(&flat, capture_write, new_capture(), NULL, &rig.error));
}

TEST(a_payload_replaces_data_of_any_form)
{
    static const char *const forms[] = {"raw_data{ *4/1 }", "int32_data{ 1 2 } int32_data:3 5:4",
                                        "external_data{ key'location' value'absent' } 14:1",
                                        "raw_data{ *3 }"};
    const char *format = "graph{ initializer{ dims:4 data_type:2 name'w' %s 90:1 } }";
    for (size_t i = 0; i < COUNT(forms); i++) {
        onnxsize_model *model = opened(wire(format, forms[i]));
        bind(model, "w", payload_of(wire("*4")));
        assert_int_equal(sizes_of(model).external_bytes, 0);
        SAME_BYTES(written(planned(model), 0), wire(format, "raw_data{ *4 }"));
    }
}

TEST(a_plan_keeps_the_bindings_that_it_was_made_with)
{
    enum { PLANS = 40 }; /* enough for the model's arrays to move */
    onnxsize_model *model = opened(wire(skeleton));
    const onnxsize_plan *unbound = planned(model);
    const onnxsize_plan *plans[PLANS];
    const message *at_first[PLANS];
    for (unsigned i = 0; i < PLANS; i++) {
        const char name[] = {'a', (char)('0' + i), '\0'};
        const onnxsize_payload added = shaped(wire("*12")->data);
        OK(onnxsize_model_add(model, name, &added, &rig.error));
        bind(model, "w", payload_of(wire("*12/%u", i)));
        plans[i] = planned(model);
        at_first[i] = written(plans[i], 0);
    }
    for (unsigned i = 0; i < PLANS; i++) {
        assert_int_equal(onnxsize_plan_tensor_count(plans[i]), i + 2);
        SAME_BYTES(written(plans[i], 0), at_first[i]);
        SAME_BYTES(tensor_bytes(opened(at_first[i]), 0), wire("*12/%u", i));
    }
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    OK(onnxsize_plan_tensor(unbound, 0, &tensor, NULL, &rig.error));
    assert_int_equal(tensor.storage, ONNXSIZE_STORAGE_MISSING);
    FAILS(NO_DATA, onnxsize_plan_verify(unbound, &rig.error));
}

TEST(an_input_that_is_bound_becomes_an_initializer)
{
    const char *type = "type{ tensor_type{ elem_type:4 shape{ dim{ 1:2 } dim{ 1:3 } } } }";
    onnxsize_model *model = opened(
        wire("ir_version:3 graph{ name'g' input{ name'x' } input{ name'w' %s } output{ name'y' } }",
             type));
    onnxsize_payload payload = shaped(wire("*12")->data);
    payload.flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN;
    bind(model, "w", payload);
    const message *expected =
        wire("ir_version:4 graph{ name'g'"
             "  initializer{ dims:2 dims:3 data_type:4 name'w' raw_data{ *12 } }"
             "  input{ name'x' } output{ name'y' } }");
    SAME_BYTES(written(planned(model), 0), expected);
    assert_int_equal(sizes_of(model).model_bytes, expected->size);
    assert_int_equal(sizes_of(model).initializer_bytes, 12);
}

TEST(an_input_lends_a_fixed_shape_and_holds_the_payload_to_any_other)
{
    onnxsize_model *model = opened(
        wire("graph{ input{ name'fixed' type{ tensor_type{ 1:4 shape{ dim{ 1:2 } dim{ 1:3 } } } } }"
             "       input{ name'open' type{ tensor_type{ 1:4 shape{ dim{ 2'N' } dim{ 1:3 } } } } }"
             "       input{ name'other' type{ tensor_type{ 1:4 shape{ dim{ 2'N' } dim{ 1:2 } } } } "
             "} }"));
    const onnxsize_payload plain = payload_of(wire("*12"));
    const onnxsize_payload stated = shaped(plain.data);
    FAILS(ARGUMENT, onnxsize_model_bind(model, "open", &plain, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_bind(model, "other", &stated, &rig.error));
    SAYS("[2,3]");
    bind(model, "fixed", plain);
    bind(model, "open", stated);
    assert_int_equal(onnxsize_model_tensor_count(model), 2);
    assert_int_equal(tensor_at(model, 0).type, ONNXSIZE_TYPE_UINT16);
    assert_memory_equal(tensor_at(model, 0).dims, two_by_three, sizeof two_by_three);
}

TEST(a_tensor_in_pieces_or_segments_cannot_be_bound)
{
    const onnxsize_payload payload = payload_of(wire("*4"));
    onnxsize_model *model = opened(
        wire("graph{ node{ attribute{ t{ dims:4 } name'a' t{ data_type:2 } } }"
             "       initializer{ dims:4 data_type:2 segment{ 1:0 2:2 } raw_data{ *2 } } }"));
    for (uint64_t i = 0; i < 2; i++)
        FAILS(FORMAT, onnxsize_model_bind_at(model, i, &payload, &rig.error));
}

TEST(an_added_tensor_needs_a_new_name_and_can_be_bound_later)
{
    onnxsize_model *model = opened(wire("ir_version:8 graph{}"));
    const onnxsize_payload shape = shaped(NULL);
    OK(onnxsize_model_add(model, "w", &shape, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_add(model, "w", &shape, &rig.error));
    assert_int_equal(sizes_of(model).missing_bytes, 12);
    bind(model, "w", payload_of(wire("*12")));
    SAME_BYTES(written(planned(model), 0),
               wire("ir_version:8 graph{"
                    "  initializer{ dims:2 dims:3 data_type:4 name'w' raw_data{ *12 } } }"));
}

/* Tensors made on demand. All of them share one buffer, so only one can be held at a time. */
enum { LAZY_TENSORS = 3, LAZY_SIZE = 2048 };

typedef struct lazy {
    unsigned pattern;
    uint64_t claimed;
    unsigned acquired;
    unsigned released;
} lazy;

static lazy lazies[LAZY_TENSORS];
static uint8_t lazy_buffer[LAZY_SIZE];

static int32_t acquire(void *user, onnxsize_payload *payload)
{
    lazy *it = user;
    for (size_t i = 0; i < LAZY_TENSORS; i++)
        assert_int_equal(lazies[i].acquired, lazies[i].released);
    it->acquired++;
    pattern_fill(it->pattern, 0, lazy_buffer, LAZY_SIZE);
    payload->data = lazy_buffer;
    payload->size = it->claimed;
    return 0;
}

static void release(void *user)
{
    ((lazy *)user)->released++;
    memset(lazy_buffer, 0, LAZY_SIZE);
}

static onnxsize_plan *lazy_plan(void)
{
    message *bytes = wire("");
    for (unsigned i = 0; i < LAZY_TENSORS; i++)
        wire_append(bytes, "graph{ initializer{ dims:%d data_type:2 name'w%u' } }", LAZY_SIZE, i);
    onnxsize_model *model = opened(bytes);
    for (unsigned i = 0; i < LAZY_TENSORS; i++) {
        lazies[i] = (lazy){.pattern = i, .claimed = LAZY_SIZE};
        const onnxsize_payload payload = {.struct_size = sizeof payload,
                                          .size = LAZY_SIZE,
                                          .acquire = acquire,
                                          .release = release,
                                          .user = &lazies[i]};
        OK(onnxsize_model_bind_at(model, i, &payload, &rig.error));
    }
    sizes_of(model);
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    return planned(model);
}

static void expect_uses(unsigned first, unsigned second, unsigned third)
{
    const unsigned expected[LAZY_TENSORS] = {first, second, third};
    for (size_t i = 0; i < LAZY_TENSORS; i++) {
        assert_int_equal(lazies[i].acquired, expected[i]);
        assert_int_equal(lazies[i].released, expected[i]);
    }
}

TEST(a_tensor_is_acquired_only_for_its_turn)
{
    const onnxsize_plan *plan = lazy_plan();
    written(plan, 0);
    expect_uses(0, 0, 0);
    rig.write.chunk_size = 100;
    SAME_BYTES(written(plan, 1), wire("*2048/0 *2048/1 *2048/2"));
    expect_uses(1, 1, 1);
    OK(onnxsize_plan_write_range(plan, 1, LAZY_SIZE, LAZY_SIZE, capture_write, new_capture(), NULL,
                                 &rig.error));
    expect_uses(1, 2, 1);
}

TEST(a_reader_holds_a_tensor_until_it_moves_on_or_is_freed)
{
    const onnxsize_plan *plan = lazy_plan();
    onnxsize_reader *reader = NULL;
    OK(onnxsize_reader_open_output(plan, 1, &reader, &rig.error));
    for (unsigned offset = 0; offset < LAZY_SIZE + 500; offset += 100)
        pulled(reader, offset, 100);
    onnxsize_reader_free(reader);
    expect_uses(1, 1, 0);
}

TEST(a_tensor_is_released_after_a_failure)
{
    const onnxsize_plan *plan = lazy_plan();
    capture *out = new_capture();
    lazies[1].claimed = LAZY_SIZE - 1;
    FAILS(ARGUMENT, onnxsize_plan_write(plan, 1, capture_write, out, NULL, &rig.error));
    SAYS("\"w1\"");
    expect_uses(1, 1, 0);
    out->fault = &(fault){.at = 1};
    rig.write.chunk_size = 100;
    FAILS(CALLBACK, onnxsize_plan_write(plan, 1, capture_write, out, &rig.write, &rig.error));
    expect_uses(2, 1, 0);
}

TEST(dedup_compares_tensors_that_cannot_be_held_together)
{
    rig.plan.flags = ONNXSIZE_PLAN_DEDUP;
    const onnxsize_plan *plan = lazy_plan();
    SAME_BYTES(written(plan, 1), wire("*2048/0 *2048/1 *2048/2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(memory_is_written_little_endian_from_any_order),
        RUN(a_view_is_gathered),
        RUN(a_callback_or_a_range_of_a_source_is_read),
        RUN(small_elements_are_packed_lowest_bits_first),
        RUN(dims_strides_and_the_source_are_copied),
        RUN(a_payload_that_does_not_suit_is_refused_by_name_and_changes_nothing),
        RUN(a_tensor_without_data_stops_a_whole_output_but_not_other_ranges),
        RUN(a_flat_payload_is_held_to_its_type_and_size_alone),
        RUN(a_payload_replaces_data_of_any_form),
        RUN(a_plan_keeps_the_bindings_that_it_was_made_with),
        RUN(an_input_that_is_bound_becomes_an_initializer),
        RUN(an_input_lends_a_fixed_shape_and_holds_the_payload_to_any_other),
        RUN(a_tensor_in_pieces_or_segments_cannot_be_bound),
        RUN(an_added_tensor_needs_a_new_name_and_can_be_bound_later),
        RUN(a_tensor_is_acquired_only_for_its_turn),
        RUN(a_reader_holds_a_tensor_until_it_moves_on_or_is_freed),
        RUN(a_tensor_is_released_after_a_failure),
        RUN(dedup_compares_tensors_that_cannot_be_held_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
