/* Tensors that only refer to their bytes: in data files, through the resolver, or at addresses. */
#include <stdio.h>

#include "harness.h"

/* A model whose tensor "w" has 2,048 bytes elsewhere. `more` is any further keys. */
static message *referring(const char *location, const char *more)
{
    return wire("ir_version:8 opset_import{} graph{ initializer{ dims:2048 data_type:2 name'w'"
                "  external_data{ key'location' value{ %s } } %s data_location:1 } }",
                location, more);
}

/* The lines that onnxsize_model_check reports, of which so many must be errors. */
static const char *problems(const onnxsize_model *model, uint64_t expected)
{
    message *notes = wire("");
    uint64_t errors = 0;
    OK(onnxsize_model_check(model, ONNXSIZE_LIMIT, note_report, notes, &errors, &rig.error));
    assert_int_equal(errors, expected);
    return as_text(notes);
}

/* Every way to the bytes of tensor 0 must end in this status, with nothing written. */
static void expect_unreadable(const onnxsize_model *model, onnxsize_status expected)
{
    static const uint32_t flags[] = {0, ONNXSIZE_PLAN_DEDUP};
    capture *out = new_capture();
    uint8_t buffer[4096];
    size_t size = sizeof buffer;
    onnxsize_reader *reader = NULL;
    onnxsize_status status = onnxsize_reader_open_tensor(model, 0, &reader, NULL);
    assert_int_equal(status ? status : onnxsize_reader_read(reader, 0, buffer, &size, NULL),
                     expected);
    onnxsize_reader_free(reader);
    for (size_t i = 0; i < 2 * COUNT(flags); i++) {
        const uint64_t output = i % 2;
        onnxsize_plan *plan = NULL;
        rig.plan.flags = flags[i / 2];
        rig.plan.external = output ? ONNXSIZE_EXTERNAL_ALWAYS : ONNXSIZE_EXTERNAL_NEVER;
        status = try_plan(model, &plan);
        if (status) {
            assert_int_equal(status, expected);
            continue;
        }
        assert_int_equal(onnxsize_plan_verify(plan, NULL), expected);
        assert_int_equal(onnxsize_plan_write(plan, 0, capture_write, out, NULL, &rig.error),
                         expected);
        assert_int_equal(onnxsize_plan_write_range(plan, output, 0, output_at(plan, output).bytes,
                                                   capture_write, new_capture(), NULL, NULL),
                         expected);
        size = sizeof buffer;
        assert_int_equal(onnxsize_reader_read(output_reader(plan, output), 0, buffer, &size, NULL),
                         expected);
    }
    assert_int_equal(out->calls, 0);
}

TEST(the_resolver_gets_one_spelling_of_a_location)
{
    static const char *const spellings[] = {"'d/w'", "'./d/w'", "'d\\w'", "'d//./w'", "'e/../d/w'"};
    add_file("d/w", wire("*5/9 *2048"));
    for (size_t i = 0; i < COUNT(spellings); i++) {
        rig.files.by_callback = i % 2;
        const onnxsize_model *model =
            opened(referring(spellings[i], "external_data{ key'offset' value'5' }"));
        onnxsize_file file = {.struct_size = sizeof file};
        assert_int_equal(onnxsize_model_file_count(model), 1);
        OK(onnxsize_model_file(model, 0, &file, &rig.error));
        assert_string_equal(file.name, "d/w");
        assert_int_equal(file.bytes, 5 + 2048);
        SAME_BYTES(written(planned(model), 1), wire("*2048"));
        /* Readers follow a backslash only on Windows. */
        problems(model, strchr(spellings[i], '\\') != NULL);
    }
}

TEST(a_location_outside_the_folder_never_reaches_the_resolver)
{
    static const char *const locations[] = {"'../w'", "'d/../../w'", "'..\\w'",    "'/w'",
                                            "'\\w'",  "'C:w'",       "'w' <0> 'x'"};
    add_file("w", wire("*2048"));
    for (size_t i = 0; i < COUNT(locations); i++) {
        const onnxsize_model *model = opened(referring(locations[i], ""));
        onnxsize_file file = {.struct_size = sizeof file};
        FAILS(REFUSED, onnxsize_model_file(model, 0, &file, &rig.error));
        expect_unreadable(model, ONNXSIZE_ERROR_REFUSED);
        problems(model, 1);
    }
    assert_int_equal(rig.files.asked, 0);
}

TEST(a_missing_data_file_is_told_in_the_resolvers_words)
{
    const onnxsize_model *model = opened(referring("'absent'", ""));
    planned(model);
    assert_int_equal(rig.files.asked, 0);
    expect_unreadable(model, ONNXSIZE_ERROR_NOT_FOUND);
    SAYS("not in this folder");
    CONTAINS(problems(model, 1), "\"w\": not in this folder");
    rig.open.resolve = NULL;
    expect_unreadable(opened(referring("'absent'", "")), ONNXSIZE_ERROR_NOT_FOUND);
}

TEST(a_short_data_file_is_told_with_both_sizes)
{
    add_file("w", wire("*2047"));
    const onnxsize_model *model = opened(referring("'w'", ""));
    expect_unreadable(model, ONNXSIZE_ERROR_TRUNCATED);
    SAYS("2,047");
    SAYS("2,048");
    CONTAINS(problems(model, 1), "2,047");
}

static int32_t resolve_rudely(void *user, const char *location, onnxsize_source *source,
                              onnxsize_error *error)
{
    (void)user, (void)location, (void)source;
    error->status = ONNXSIZE_ERROR_IO;
    memset(error->message, '\x1b', sizeof error->message);
    return FAULT_CODE;
}

TEST(a_resolvers_message_is_made_fit_to_show)
{
    rig.open.resolve = resolve_rudely;
    FAILS(IO, onnxsize_plan_verify(planned(opened(referring("'w'", ""))), &rig.error));
    assert_int_equal(rig.error.code, FAULT_CODE);
}

TEST(check_lists_every_problem_at_once)
{
    message *bytes = referring("'absent'", "");
    add_file("shapes", wire("*16"));
    wire_append(bytes, "opset_import{ version:18 } graph{"
                       "node{ input'w' input'shape' op_type'Reshape' }"
                       "initializer{ dims:2 data_type:7 name'shape' data_location:1"
                       "  external_data{ key'location' value'shapes' } }"
                       "initializer{ dims:2 data_type:7 name'miscounted' int64_data{ 1 2 3 } }"
                       "initializer{ dims:2 data_type:1 name'unbound' } }");
    const char *text = problems(opened(bytes), 4);
    CONTAINS(text, "\"w\"");
    CONTAINS(text, "\"shape\"");
    CONTAINS(text, "\"miscounted\"");
    CONTAINS(text, "\"unbound\"");
}

TEST(keys_that_describe_the_old_file_are_dropped_with_a_warning)
{
    add_file("old", wire("*2048"));
    rig.plan.location = "new";
    rig.plan.report = note_report;
    rig.plan.user = wire("");
    const message *old = referring("'old'", "external_data{ key'checksum' value'abc' }");
    SAME_BYTES(written(planned(opened(old)), 0),
               referring("'new'", "external_data{ key'offset' value'0' }"
                                  "external_data{ key'length' value'2048' }"));
    CONTAINS(as_text(rig.plan.user), "warning: ");
}

TEST(kept_references_are_unchanged_and_unread)
{
    const message *bytes = referring("'./old'", "external_data{ key'checksum' value'abc' }");
    rig.plan.flags = ONNXSIZE_PLAN_KEEP_REFS;
    const onnxsize_plan *plan = planned(opened(bytes));
    assert_int_equal(onnxsize_plan_output_count(plan), 1);
    assert_int_equal(placement_at(plan, 0).reason, ONNXSIZE_REASON_KEPT_REFERENCE);
    assert_int_equal(placement_at(plan, 0).output, ONNXSIZE_NONE);
    SAME_BYTES(written(plan, 0), bytes);
    assert_int_equal(rig.files.asked, 0);
    onnxsize_plan *single = NULL;
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    FAILS(ARGUMENT, try_plan(opened(bytes), &single));
}

TEST(an_output_cannot_take_the_name_of_a_kept_file)
{
    message *bytes = referring("'model.onnx.data'", "");
    wire_append(bytes, "graph{ initializer{ dims:2048 data_type:2 raw_data{ *2048 } } }");
    rig.plan.flags = ONNXSIZE_PLAN_KEEP_REFS;
    assert_string_equal(output_at(planned(opened(bytes)), 1).name, "model.onnx.2.data");
    onnxsize_plan *plan = NULL;
    FAILS(REFUSED, try_plan(opened(referring("'model.onnx'", "")), &plan));
    rig.plan.location = "model.onnx.data";
    FAILS(REFUSED, try_plan(opened(bytes), &plan));
}

TEST(tensors_on_one_range_keep_sharing_it)
{
    add_file("w", wire("*2049"));
    message *bytes = referring("'w'", "");
    const message *same = referring("'./w'", "external_data{ key'length' value'0' }");
    const message *shifted = referring("'w'", "external_data{ key'offset' value'1' }");
    message_append(bytes, same->data, same->size);
    message_append(bytes, shifted->data, shifted->size);
    const onnxsize_plan *plan = planned(opened(bytes));
    assert_int_equal(placement_at(plan, 1).shares, 0);
    assert_int_equal(output_at(plan, 1).bytes, 2 * 2048);
}

static message *at_address(const char *marker, const void *address)
{
    char keys[LONGEST_NAME];
    (void)snprintf(keys, sizeof keys,
                   "external_data{ key'offset' value'%" PRIuPTR "' }"
                   "external_data{ key'length' value'2048' }",
                   (uintptr_t)address);
    return referring(marker, keys);
}

static const char *const markers[] = {"'*/_ORT_MEM_ADDR_/*'", "'*/_ORT_NATIVE_ENDIAN_MEM_ADDR_/*'"};

TEST(an_untrusted_address_is_never_followed)
{
    const message *secret = wire("*2048");
    for (size_t i = 0; i < COUNT(markers); i++) {
        message *bytes = at_address(markers[i], secret->data);
        /* A second tensor of that size gives dedup a reason to read. */
        wire_append(bytes, "graph{ initializer{ dims:2048 data_type:2 raw_data{ *2048 } } }");
        const onnxsize_model *model = opened(bytes);
        assert_int_equal(tensor_at(model, 0).storage, ONNXSIZE_STORAGE_MEMORY);
        assert_int_equal(onnxsize_model_file_count(model), 0);
        expect_unreadable(model, ONNXSIZE_ERROR_REFUSED);
        CONTAINS(problems(model, 1), "\"w\"");
    }
    assert_int_equal(rig.files.asked, 0);
}

TEST(an_untrusted_address_is_not_handed_on_to_a_back_end)
{
    onnxsize_plan *plan = NULL;
    rig.plan.flags = ONNXSIZE_PLAN_ADDRESSES | ONNXSIZE_PLAN_KEEP_REFS;
    const onnxsize_status status =
        try_plan(opened(at_address(markers[0], wire("*2048")->data)), &plan);
    FAILS(REFUSED, status ? status : onnxsize_plan_verify(plan, &rig.error));
}

TEST(a_trusted_address_is_read)
{
    rig.open.flags = ONNXSIZE_OPEN_TRUST_ADDRESSES;
    for (size_t i = 0; i < COUNT(markers); i++) {
        const onnxsize_model *model = opened(at_address(markers[i], wire("*2048")->data));
        SAME_BYTES(tensor_bytes(model, 0), wire("*2048"));
        SAME_BYTES(tensor_bytes(opened(written(planned(model), 0)), 0), wire("*2048"));
    }
}

TEST(a_trusted_address_that_cannot_be_one_is_refused)
{
    rig.open.flags = ONNXSIZE_OPEN_TRUST_ADDRESSES;
    expect_unreadable(opened(at_address(markers[0], NULL)), ONNXSIZE_ERROR_FORMAT);
    expect_unreadable(opened(at_address(markers[0], (void *)(UINTPTR_MAX - 100))),
                      ONNXSIZE_ERROR_FORMAT);
}

TEST(a_pointer_can_be_written_as_its_address)
{
    const onnxsize_payload payload = payload_of(wire("*2048"));
    onnxsize_model *model = opened(
        wire("ir_version:8 opset_import{} graph{ initializer{ dims:2048 data_type:2 name'w' } }"));
    OK(onnxsize_model_bind(model, "w", &payload, &rig.error));
    rig.plan.flags = ONNXSIZE_PLAN_ADDRESSES;
    const onnxsize_plan *plan = planned(model);
    assert_int_equal(onnxsize_plan_output_count(plan), 1);
    assert_int_equal(placement_at(plan, 0).placement, ONNXSIZE_PLACEMENT_MEMORY);
    assert_int_equal(placement_at(plan, 0).offset, (uintptr_t)payload.data);
    SAME_BYTES(written(plan, 0), at_address(markers[0], payload.data));
}

TEST(a_data_file_cannot_be_named_so_that_its_offsets_become_addresses)
{
    static const char *const names[] = {"*/_ORT_MEM_ADDR_/*", "./*\\_ORT_MEM_ADDR_/*"};
    const onnxsize_model *model =
        opened(wire("graph{ initializer{ dims:2048 data_type:2 raw_data{ *2048 } } }"));
    for (size_t i = 0; i < COUNT(names); i++) {
        onnxsize_plan *plan = NULL;
        rig.plan.location = names[i];
        FAILS(REFUSED, try_plan(model, &plan));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(the_resolver_gets_one_spelling_of_a_location),
        RUN(a_location_outside_the_folder_never_reaches_the_resolver),
        RUN(a_missing_data_file_is_told_in_the_resolvers_words),
        RUN(a_short_data_file_is_told_with_both_sizes),
        RUN(a_resolvers_message_is_made_fit_to_show),
        RUN(check_lists_every_problem_at_once),
        RUN(keys_that_describe_the_old_file_are_dropped_with_a_warning),
        RUN(kept_references_are_unchanged_and_unread),
        RUN(an_output_cannot_take_the_name_of_a_kept_file),
        RUN(tensors_on_one_range_keep_sharing_it),
        RUN(an_untrusted_address_is_never_followed),
        RUN(an_untrusted_address_is_not_handed_on_to_a_back_end),
        RUN(a_trusted_address_is_read),
        RUN(a_trusted_address_that_cannot_be_one_is_refused),
        RUN(a_pointer_can_be_written_as_its_address),
        RUN(a_data_file_cannot_be_named_so_that_its_offsets_become_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
