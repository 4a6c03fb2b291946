/* Mapping tensors with no file system: from memory, callbacks, resolvers and bindings. */
#include "mapping.h"

/* A model that ends with the raw_data of "w", which `padding` shifts. */
static message *floats_after(const char *padding)
{
    return wire("graph{ initializer{ dims:8 data_type:1 name'w' doc_string'%s' raw_data{ *32 } } }",
                padding);
}

static message *unbound(void)
{
    return wire("ir_version:8 graph{ initializer{ dims:2 dims:3 data_type:2 name'w' } }");
}

TEST(aligned_memory_is_lent_and_misaligned_memory_is_copied_once)
{
    static const char *const paddings[] = {"", "a", "ab", "abc"};
    size_t in_place = 0;
    for (size_t i = 0; i < COUNT(paddings); i++) {
        const message *bytes = floats_after(paddings[i]);
        const uint8_t *raw = bytes->data + bytes->size - 32;
        const bool aligned = (uintptr_t)raw % 4 == 0;
        const onnxsize_model *model = opened(bytes);
        const uint8_t *data = mapped(model, 0, 0, wire("*32"), !aligned);
        assert_true((data == raw) == aligned && (uintptr_t)data % 4 == 0);
        assert_ptr_equal(mapped(model, 0, 4, wire("*32"), !aligned), data);
        assert_ptr_equal(mapped(model, 0, 1, wire("*32"), false), raw);
        mapped(model, 0, 1 << 20, wire("*32"), true);
        assert_int_equal(sizes_of(model).mappable_bytes, aligned ? 32 : 0);
        in_place += aligned;
    }
    assert_int_equal(in_place, 1);
}

TEST(typed_values_and_callbacks_are_read_once)
{
    feed from = {.bytes = wire("graph{ initializer{ dims:3 data_type:5 int32_data{ 1 300 -1 } }"
                               "       initializer{ dims:9 data_type:2 raw_data{ *9 } } }")};
    const onnxsize_model *model = opened_feed(&from);
    const uint8_t *typed = mapped(model, 0, 0, wire("<01 00 2c 01 ff ff>"), true);
    const uint8_t *raw = mapped(model, 1, 0, wire("*9"), true);
    const uint64_t calls = from.calls;
    assert_ptr_equal(mapped(model, 0, 64, wire("<01 00 2c 01 ff ff>"), true), typed);
    assert_ptr_equal(mapped(model, 1, 0, wire("*9"), true), raw);
    assert_int_equal(from.calls, calls);
}

TEST(an_empty_tensor_gets_an_aligned_pointer)
{
    mapped(opened(wire("graph{ initializer{ dims:0 data_type:1 } }")), 0, 256, wire(""), false);
}

TEST(what_has_no_raw_bytes_is_refused)
{
    const onnxsize_model *model =
        opened(wire("graph{ initializer{ dims:1 data_type:8 string_data'a' }"
                    " initializer{ dims:1 data_type:1 }"
                    " initializer{ dims:2 data_type:1 raw_data{ *4 } }"
                    " initializer{ dims:2 data_type:6 int32_data{ 1 } }"
                    " initializer{ dims:1 data_type:2 data_location:1"
                    "   external_data{ key'location' value'*/_ORT_MEM_ADDR_/*' }"
                    "   external_data{ key'offset' value'4096' } } }"));
    FAILS(ARGUMENT, try_map(model, 0, 0));
    FAILS(NO_DATA, try_map(model, 1, 0));
    FAILS(FORMAT, try_map(model, 2, 0));
    FAILS(FORMAT, try_map(model, 3, 0));
    FAILS(REFUSED, try_map(model, 4, 0));
}

TEST(wrong_arguments_are_refused)
{
    const onnxsize_model *model = opened(floats_after(""));
    FAILS(ARGUMENT, try_map(NULL, 0, 0));
    FAILS(ARGUMENT, try_map(model, 1, 0));
    FAILS(ARGUMENT, try_map(model, 0, 48));
    SAYS("power of two");
    FAILS(ARGUMENT, try_map(model, 0, UINT64_C(1) << 31));
    FAILS(ARGUMENT, onnxsize_model_map(model, 0, 0, NULL, &rig.error));
    FAILS(ARGUMENT, onnxsize_model_map(model, 0, 0, &(onnxsize_mapping){0}, &rig.error));
}

static message *two_references(void)
{
    return wire(
        "graph{ initializer{ dims:8 data_type:2 data_location:1"
        "  external_data{ key'location' value'd' } }"
        " initializer{ dims:8 data_type:2 data_location:1"
        "  external_data{ key'location' value'd' } external_data{ key'offset' value'8' } } }");
}

TEST(memory_from_a_resolver_is_lent_and_stays_open)
{
    add_file("d", wire("*8/1 *8/2"));
    const onnxsize_model *model = opened(two_references());
    const uint8_t *first = mapped(model, 0, 0, wire("*8/1"), false);
    assert_ptr_equal(mapped(model, 1, 0, wire("*8/2"), false), first + 8);
    assert_true(rig.files.asked == 1 && rig.files.open == 1);
    assert_int_equal(sizes_of(model).mappable_bytes, 16);
}

TEST(a_resolvers_callback_is_copied_and_closed)
{
    add_file("d", wire("*8/1 *8/2"));
    rig.files.by_callback = true;
    mapped(opened(two_references()), 1, 0, wire("*8/2"), true);
    assert_int_equal(rig.files.open, 0);
}

TEST(a_short_or_missing_data_file_is_an_error)
{
    const onnxsize_model *model = opened(two_references());
    assert_int_not_equal(try_map(model, 0, 0), ONNXSIZE_OK);
    add_file("d", wire("*8/1 *7/2"));
    mapped(model, 0, 0, wire("*8/1"), false);
    FAILS(TRUNCATED, try_map(model, 1, 0));
}

TEST(bound_memory_is_lent_and_a_view_is_copied)
{
    static const int64_t strides[] = {1, 2};
    const message *bytes = wire("<00 01 02 03 04 05>");
    onnxsize_model *model = opened(unbound());
    onnxsize_payload payload = payload_of(bytes);
    OK(onnxsize_model_bind_at(model, 0, &payload, &rig.error));
    assert_ptr_equal(mapped(model, 0, 0, bytes, false), bytes->data);
    assert_int_equal(sizes_of(model).mappable_bytes, 6);
    payload.rank = 2;
    payload.strides = strides;
    OK(onnxsize_model_bind_at(model, 0, &payload, &rig.error));
    mapped(model, 0, 0, wire("<00 02 04 01 03 05>"), true);
    assert_int_equal(sizes_of(model).mappable_bytes, 0);
}

TEST(binding_again_gives_the_new_bytes_and_keeps_the_old_pointers)
{
    enum { ROUNDS = 20, FAR = 1 << 16 };
    static const uint32_t flags[] = {0, ONNXSIZE_PAYLOAD_COPY};
    onnxsize_model *model = opened(unbound());
    message *buffer = wire("*7");
    for (size_t f = 0; f < COUNT(flags); f++) {
        const uint8_t *lent[ROUNDS];
        for (unsigned round = 0; round < ROUNDS; round++) {
            onnxsize_payload payload = payload_of(wire("*6"));
            payload.flags = flags[f];
            payload.data = buffer->data + 1;
            pattern_fill(round, 0, buffer->data + 1, 6);
            OK(onnxsize_model_bind_at(model, 0, &payload, &rig.error));
            lent[round] = mapped(model, 0, flags[f] ? 1 : FAR, wire("*6/%u", round), !flags[f]);
        }
        for (unsigned round = 0; round < ROUNDS; round++)
            assert_memory_equal(lent[round], wire("*6/%u", round)->data, 6);
    }
}

TEST(a_borrowed_tensor_is_lent_from_its_lender)
{
    const message *bytes = wire("graph{ initializer{ dims:2 dims:3 data_type:2 raw_data{ *6 } } }");
    const onnxsize_model *lender = opened(bytes);
    onnxsize_model *model = opened(unbound());
    OK(onnxsize_model_bind_from(model, 0, lender, 0, &rig.error));
    assert_ptr_equal(mapped(model, 0, 0, wire("*6"), false), bytes->data + bytes->size - 6);
}

TEST(a_failed_callback_is_reported_and_the_next_call_succeeds)
{
    fault failing = {0};
    feed from = {.bytes = floats_after(""), .fault = &failing};
    const onnxsize_model *model = opened_feed(&from);
    failing.at = failing.calls + 1;
    FAILS(CALLBACK, try_map(model, 0, 0));
    mapped(model, 0, 0, wire("*32"), true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(aligned_memory_is_lent_and_misaligned_memory_is_copied_once),
        RUN(typed_values_and_callbacks_are_read_once),
        RUN(an_empty_tensor_gets_an_aligned_pointer),
        RUN(what_has_no_raw_bytes_is_refused),
        RUN(wrong_arguments_are_refused),
        RUN(memory_from_a_resolver_is_lent_and_stays_open),
        RUN(a_resolvers_callback_is_copied_and_closed),
        RUN(a_short_or_missing_data_file_is_an_error),
        RUN(bound_memory_is_lent_and_a_view_is_copied),
        RUN(binding_again_gives_the_new_bytes_and_keeps_the_old_pointers),
        RUN(a_borrowed_tensor_is_lent_from_its_lender),
        RUN(a_failed_callback_is_reported_and_the_next_call_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
