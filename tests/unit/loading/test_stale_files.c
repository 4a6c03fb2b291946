/* A file that changes while a model has it open is refused on every way of reading. */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE

#include <stdio.h>

#include "on_disk.h"

enum { SIZE = 2048 };

static message *single_file(unsigned pattern)
{
    return wire("ir_version:8 opset_import{} graph{"
                " initializer{ dims:2048 data_type:2 name'w' raw_data{ *2048/%u } } }",
                pattern);
}

static message *with_data_file(void)
{
    return wire("ir_version:8 opset_import{} graph{ " REFERENCE("w", "2048", "w.bin", "0") "}");
}

static onnxsize_model *without_data(void)
{
    return opened(
        wire("ir_version:8 opset_import{} graph{ initializer{ dims:2048 data_type:2 name'w' } }"));
}

static void write_over(const char *path, const message *bytes)
{
    write_file(path, bytes->data, bytes->size);
}

/* The new file has the old one's size and time, so only its identity tells. */
static void replace(const char *path, const message *bytes)
{
    put("new", bytes);
    assert_int_equal(rename("new", path), 0);
}

#define IS_REFUSED(call, path)                                                                     \
    (FAILS(REFUSED, call), SAYS(path), SAYS("has been replaced or changed"))

/* Plans, then changes the file at `path`, and then tries every way to the bytes of tensor 0. */
static void expect_every_way_refused(const onnxsize_model *model, const char *path,
                                     void (*change)(const char *path, const message *bytes),
                                     const message *bytes)
{
    onnxsize_plan *plan = NULL;
    onnxsize_reader *tensor = NULL;
    onnxsize_reader *output = NULL;
    onnxsize_reader *ranged = NULL;
    rig.plan.external = ONNXSIZE_EXTERNAL_NEVER;
    OK(onnxsize_plan_create(model, &rig.plan, &plan, &rig.error));
    OK(onnxsize_reader_open_tensor(model, 0, &tensor, &rig.error));
    OK(onnxsize_reader_open_output(plan, 0, &output, &rig.error));
    change(path, bytes);

    uint8_t buffer[2 * SIZE];
    onnxsize_range range = {.struct_size = sizeof range};
    onnxsize_diff diff = {.struct_size = sizeof diff};
    onnxsize_error *failure = &rig.error;
    IS_REFUSED(onnxsize_reader_read(tensor, 0, buffer, &(size_t){SIZE}, failure), path);
    IS_REFUSED(onnxsize_reader_read(output, 0, buffer, &(size_t){sizeof buffer}, failure), path);
    IS_REFUSED(onnxsize_reader_open_range(model, 0, &range, &ranged, failure), path);
    IS_REFUSED(try_map(model, 0, 0), path);
    IS_REFUSED(onnxsize_plan_write(plan, 0, capture_write, new_capture(), NULL, failure), path);
    IS_REFUSED(onnxsize_model_save(model, "out.onnx", NULL, NULL, NULL, failure), path);
    IS_REFUSED(onnxsize_model_diff(model, opened(single_file(1)), NULL, NULL, NULL, &diff, failure),
               path);
    onnxsize_reader_free(tensor);
    onnxsize_reader_free(output);
    onnxsize_plan_free(plan);
}

static void expect_check_fails(const onnxsize_model *model)
{
    message *notes = wire("");
    uint64_t errors = 0;
    if (!onnxsize_model_check(model, ONNXSIZE_LIMIT, note_report, notes, &errors, &rig.error)) {
        assert_int_not_equal(errors, 0);
        CONTAINS(as_text(notes), "has been replaced or changed");
    } else {
        SAYS("has been replaced or changed");
    }
}

TEST(a_model_file_that_is_written_over)
{
    put("m.onnx", single_file(1));
    onnxsize_model *model = open_path("m.onnx");
    OK(try_map(model, 0, 0));
    expect_every_way_refused(model, "m.onnx", write_over, single_file(2));
    expect_check_fails(model);
    onnxsize_graph_reader *graph = NULL;
    IS_REFUSED(onnxsize_graph_open(model, &graph, &rig.error), "m.onnx");
    IS_REFUSED(onnxsize_model_detach(model, NULL, 0, capture_write, new_capture(), &rig.error),
               "m.onnx");
    onnxsize_model_free(model);
}

TEST(a_model_file_that_is_replaced_keeps_its_own_bytes)
{
    put("m.onnx", single_file(1));
    onnxsize_model *model = open_path("m.onnx");
    replace("m.onnx", single_file(2));
    mapped(model, 0, 0, wire("*2048/1"), false);
    onnxsize_model_free(model);
}

TEST(a_data_file_that_is_written_over_or_replaced_before_or_after_its_first_use)
{
    for (int kind = 0; kind < 4; kind++) {
        put("m.onnx", with_data_file());
        put("w.bin", wire("*2048/1"));
        onnxsize_model *model = open_path("m.onnx");
        if (kind / 2)
            OK(try_map(model, 0, 0));
        expect_every_way_refused(model, "w.bin", kind % 2 ? replace : write_over, wire("*2048/2"));
        expect_check_fails(model);
        onnxsize_model_free(model);
    }
}

TEST(a_data_file_that_arrives_later_is_held_to_its_first_use)
{
    onnxsize_model *model = opened(with_data_file());
    OK(onnxsize_model_set_folder(model, ".", NULL, &rig.error));
    put("w.bin", wire("*2048/1"));
    SAME_BYTES(tensor_bytes(model, 0), wire("*2048/1"));
    OK(onnxsize_model_set_folder(model, NULL, ".", &rig.error));
    expect_every_way_refused(model, "w.bin", replace, wire("*2048/2"));
}

TEST(the_files_of_a_lender)
{
    for (int split = 0; split < 2; split++) {
        put("m.onnx", split ? with_data_file() : single_file(1));
        put("w.bin", wire("*2048/1"));
        onnxsize_model *lender = open_path("m.onnx");
        onnxsize_model *model = without_data();
        OK(onnxsize_model_bind_from(model, 0, lender, 0, &rig.error));
        expect_every_way_refused(model, split ? "w.bin" : "m.onnx", write_over, single_file(2));
        onnxsize_model_free(lender);
    }
}

TEST(a_bound_file)
{
    put("w.bin", wire("*2048/1"));
    onnxsize_source file = {.struct_size = sizeof file};
    OK(onnxsize_source_open_file("w.bin", NULL, &file, &rig.error));
    onnxsize_model *model = without_data();
    const onnxsize_payload range = {.struct_size = sizeof range, .size = SIZE, .source = &file};
    OK(onnxsize_model_bind_at(model, 0, &range, &rig.error));
    expect_every_way_refused(model, "w.bin", write_over, wire("*2048/2"));
    uint8_t byte = 0;
    assert_int_not_equal(file.read(file.user, 0, &byte, &(size_t){1}), 0);
    onnxsize_source_close_file(&file);
}

TEST(a_file_that_changes_before_it_is_indexed)
{
    put("m.onnx", single_file(1));
    onnxsize_source file = {.struct_size = sizeof file};
    OK(onnxsize_source_open_file("m.onnx", NULL, &file, &rig.error));
    write_over("m.onnx", single_file(2));
    onnxsize_model *model = NULL;
    IS_REFUSED(onnxsize_model_open(&file, &rig.open, &model, &rig.error), "m.onnx");
    onnxsize_source_close_file(&file);
}

/* Plans and verifies a model of one reference, with each allocation failing in turn. */
static onnxsize_status verify_reference(const char *offset)
{
    onnxsize_model *model =
        opened(wire("graph{ " REFERENCE("w", "2048", "other", "%s") "}", offset));
    OK(onnxsize_model_set_folder(model, ".", NULL, &rig.error));
    const onnxsize_plan *plan = planned(model);
    for (uint64_t at = 1;; at++) {
        rig.heap.fault = (fault){.at = at};
        const onnxsize_status status = onnxsize_plan_verify(plan, &rig.error);
        const bool struck = fault_struck(&rig.heap.fault);
        rig.heap.fault = (fault){0};
        if (!struck)
            return status;
        FAILS(MEMORY, status);
    }
}

TEST(a_reference_that_is_one_byte_off_a_tensor_of_a_model_or_a_checkpoint)
{
    put("other",
        wire("graph{ initializer{ dims:2048 data_type:2 raw_data{ *2048 } } } ir_version:8"));
    OK(verify_reference("14"));
    FAILS(FORMAT, verify_reference("15"));
    SAYS("is a model");
    put("other", wire("<1f 00 00 00 00 00 00 00> '{\"w\":{\"data_offsets\":[4,2052]}}' *2060"));
    OK(verify_reference("43"));
    FAILS(FORMAT, verify_reference("44"));
    SAYS("is a safetensors file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DISK(a_model_file_that_is_written_over),
        ON_DISK(a_model_file_that_is_replaced_keeps_its_own_bytes),
        ON_DISK(a_data_file_that_is_written_over_or_replaced_before_or_after_its_first_use),
        ON_DISK(a_data_file_that_arrives_later_is_held_to_its_first_use),
        ON_DISK(the_files_of_a_lender),
        ON_DISK(a_bound_file),
        ON_DISK(a_reference_that_is_one_byte_off_a_tensor_of_a_model_or_a_checkpoint),
        ON_DISK(a_file_that_changes_before_it_is_indexed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
