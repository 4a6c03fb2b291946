/* Plans that are one file: a save to a sink, aligned weights and addresses. Also sizes as text, and
 * the readers of chosen tensors. */
#include "harness.h"

static const char two_weights[] =
    "ir_version:8 opset_import{} graph{"
    "  node{ input'b' output'x' op_type'Relu' } node{ input'a' input'b' output'y' op_type'Add' }"
    "  initializer{ dims:2048 data_type:2 name'a' raw_data{ *2048/1 } }"
    "  initializer{ dims:4096 data_type:2 name'b' raw_data{ *4096/2 } data_location:0 } }";

static onnxsize_status write_to(const onnxsize_model *model, capture *out, onnxsize_plan **plan)
{
    return onnxsize_model_write(model, out ? capture_write : NULL, out, &rig.plan, &rig.write, plan,
                                &rig.error);
}

TEST(a_sink_gets_the_model_as_one_file)
{
    const onnxsize_model *model = opened(wire(two_weights));
    capture *out = new_capture();
    OK(write_to(model, out, NULL));
    SAME_BYTES(&out->bytes, wire(two_weights));

    onnxsize_plan *plan = NULL;
    OK(write_to(model, NULL, &plan));
    assert_int_equal(output_at(plan, 0).bytes, out->bytes.size);
    assert_int_equal(output_at(plan, 0).limit, ONNXSIZE_LIMIT);
    onnxsize_plan_free(plan);
    FAILS(ARGUMENT, write_to(model, NULL, NULL));
    FAILS(ARGUMENT, write_to(NULL, out, NULL));
}

TEST(a_sink_gets_no_byte_of_a_model_that_needs_two_files)
{
    const onnxsize_model *model = opened(wire(two_weights));
    capture *out = new_capture();
    onnxsize_plan *plan = NULL;
    rig.plan.limit = 1000;
    FAILS(TOO_LARGE, write_to(model, out, &plan));
    SAYS("one stream takes a single file");
    rig.plan.shard_size = 5000;
    FAILS(ARGUMENT, write_to(model, out, &plan));
    SAYS("one stream takes a single file");
    assert_null(plan);
    assert_int_equal(out->calls, 0);
}

TEST(each_output_tells_its_limit)
{
    const onnxsize_model *model = opened(wire(two_weights));
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    assert_int_equal(output_at(planned(model), 1).limit, ONNXSIZE_NONE);
    rig.plan.shard_size = 3000;
    assert_int_equal(output_at(planned(model), 1).limit, 3000);
    assert_int_equal(output_at(planned(model), 2).limit, 4096);
    rig.plan.target = ONNXSIZE_TARGET_WEB;
    assert_int_equal(output_at(planned(model), 0).limit, 0x7fe00000);
}

TEST(aligned_weights_lie_where_the_plan_says_whichever_allocation_fails)
{
    onnxsize_model *model = opened(wire(two_weights));
    onnxsize_payload payload = payload_of(wire("*1500/3"));
    payload.type = ONNXSIZE_TYPE_UINT8;
    payload.rank = 1;
    payload.dims = (const int64_t[]){1500};
    OK(onnxsize_model_add(model, "c", &payload, &rig.error));
    rig.plan.align = 8192;
    onnxsize_plan *plan = NULL;
    capture *out = NULL;
    for (uint64_t at = 1; !plan; at++) {
        out = new_capture();
        rig.heap.fault = (fault){at, 0};
        const onnxsize_status status = write_to(model, out, &plan);
        assert_int_equal(status,
                         fault_struck(&rig.heap.fault) ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_OK);
    }
    rig.heap.fault = (fault){0, 0};
    const message *expected[] = {wire("*2048/1"), wire("*4096/2"), wire("*1500/3")};
    for (size_t i = 0; i < COUNT(expected); i++) {
        const uint64_t offset = placement_at(plan, i).offset;
        assert_int_equal(offset % 8192, 0);
        assert_memory_equal(out->bytes.data + offset, expected[i]->data, expected[i]->size);
    }
    onnxsize_plan_free(plan);
}

TEST(a_plan_with_addresses_has_no_data_file_unless_one_is_asked_for)
{
    add_file("d", wire("*2048"));
    const message *bytes = wire(
        "graph{ initializer{ dims:4096 data_type:2 name'loaded' raw_data{ *4096 } data_location:0 }"
        "  initializer{ dims:2048 data_type:2 name'far' data_location:1"
        "    external_data{ key'location' value'd' } } }");
    const onnxsize_model *model = opened(bytes);
    message *notes = wire("");
    rig.plan.flags = ONNXSIZE_PLAN_ADDRESSES;
    rig.plan.report = note_report;
    rig.plan.user = notes;
    onnxsize_plan *plan = planned(model);
    assert_int_equal(onnxsize_plan_output_count(plan), 1);
    assert_int_equal(placement_at(plan, 0).placement, ONNXSIZE_PLACEMENT_MEMORY);
    assert_in_range(placement_at(plan, 0).offset - (uintptr_t)bytes->data, 1, 32);
    assert_int_equal(placement_at(plan, 1).placement, ONNXSIZE_PLACEMENT_INLINE);
    CONTAINS(as_text(notes), "tensor \"far\": it does not lie raw and aligned in memory");

    rig.plan.limit = 1000;
    FAILS(TOO_LARGE, try_plan(model, &plan));
    SAYS("address");
    rig.plan.external = ONNXSIZE_EXTERNAL_ALWAYS;
    assert_int_equal(onnxsize_plan_output_count(planned(model)), 2);
}

TEST(a_size_is_read_or_refused_with_its_text)
{
    uint64_t bytes = 0;
    OK(onnxsize_parse_size("4096 bytes", &bytes, &rig.error));
    assert_int_equal(bytes, 4096);
    FAILS(ARGUMENT, onnxsize_parse_size("1,500 GB", &bytes, &rig.error));
    SAYS("\"1,500 GB\" is not a size");
    FAILS(ARGUMENT, onnxsize_parse_size("1\xe2\x80", &bytes, &rig.error));
    FAILS(ARGUMENT, onnxsize_parse_size(NULL, &bytes, &rig.error));
    assert_int_equal(bytes, 4096);
}

static int32_t note_use(void *user, uint64_t index, const char *node, const char *op_type)
{
    wire_append(user, "'%d %s %s;'", (int)index, node, op_type);
    return 0;
}

static const char *uses_of(const onnxsize_model *model, const uint64_t *indices, uint64_t count)
{
    for (uint64_t at = 1;; at++) {
        message *notes = wire("");
        rig.heap.fault = (fault){at, 0};
        const onnxsize_status status =
            onnxsize_model_uses_of(model, indices, count, note_use, notes, &rig.error);
        const bool struck = fault_struck(&rig.heap.fault);
        rig.heap.fault = (fault){0, 0};
        assert_int_equal(status, struck ? ONNXSIZE_ERROR_MEMORY : ONNXSIZE_OK);
        if (!struck)
            return as_text(notes);
    }
}

TEST(chosen_tensors_get_their_first_readers_in_the_order_asked)
{
    const onnxsize_model *model = opened(wire(two_weights));
    assert_string_equal(uses_of(model, (const uint64_t[]){1, 0}, 2), "1 x Relu;0 y Add;");
    assert_string_equal(uses_of(model, (const uint64_t[]){0}, 1), "0 y Add;");
    assert_string_equal(uses_of(model, NULL, 0), "");
    FAILS(ARGUMENT,
          onnxsize_model_uses_of(model, (const uint64_t[]){2}, 1, note_use, NULL, &rig.error));
}

TEST(a_tensor_that_is_not_asked_about_still_hides_an_outer_one)
{
    const onnxsize_model *model =
        opened(wire("graph{ node{ output'z' op_type'If' attribute{ name'then_branch' g{"
                    "    node{ input'w' output'inner' op_type'Relu' }"
                    "    initializer{ dims:1 data_type:2 name'w' raw_data{ *1 } } } } }"
                    "  node{ input'w' output'outer' op_type'Neg' }"
                    "  initializer{ dims:1 data_type:2 name'w' raw_data{ *1 } } }"));
    assert_string_equal(uses_of(model, (const uint64_t[]){1}, 1), "1 outer Neg;");
    assert_string_equal(uses_of(model, (const uint64_t[]){0}, 1), "0 inner Relu;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(a_sink_gets_the_model_as_one_file),
        RUN(a_sink_gets_no_byte_of_a_model_that_needs_two_files),
        RUN(each_output_tells_its_limit),
        RUN(aligned_weights_lie_where_the_plan_says_whichever_allocation_fails),
        RUN(a_plan_with_addresses_has_no_data_file_unless_one_is_asked_for),
        RUN(a_size_is_read_or_refused_with_its_text),
        RUN(chosen_tensors_get_their_first_readers_in_the_order_asked),
        RUN(a_tensor_that_is_not_asked_about_still_hides_an_outer_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
