/* Mapping tensors that lie in files, and the paths of those files. */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "on_disk.h"

static message *split_model(void)
{
    return wire(
        "ir_version:8 graph{ " REFERENCE("a", "65536", "d", "0")
            REFERENCE("b", "70000", "d", "65536") REFERENCE(
                "c", "70000", "x/../d",
                "65537") " initializer{ dims:100 data_type:2 name'inline' raw_data{ *100/4 } } }");
}

static void put_split_model(void)
{
    put("m.onnx", split_model());
    put("d", wire("*65536/1 *70001/2"));
}

static message *shifted_by_one(void)
{
    message *bytes = wire("*70000");
    pattern_fill(2, 1, bytes->data, bytes->size);
    return bytes;
}

TEST(a_file_is_mapped_once_under_any_spelling_and_holds_no_descriptor)
{
    put_split_model();
    const int descriptors = open_descriptors();
    onnxsize_model *model = open_path("m.onnx");
    const uint8_t *a = mapped(model, 0, 65536, wire("*65536/1"), false);
    assert_ptr_equal(mapped(model, 1, 65536, wire("*70000/2"), false), a + 65536);
    assert_ptr_equal(mapped(model, 2, 1, shifted_by_one(), false), a + 65537);
    const uint8_t *inside = mapped(model, 3, 0, wire("*100/4"), false);
    assert_true(rig.heap.peak < 65536);
    onnxsize_model_close_file(model);
    assert_int_equal(open_descriptors(), descriptors);
    assert_int_equal(remove("d") | remove("m.onnx"), 0);
    assert_memory_equal(a, wire("*65536/1")->data, 65536);
    assert_memory_equal(inside, wire("*100/4")->data, 100);
    FAILS(IO, try_map(model, 3, 0));
    onnxsize_model_free(model);
}

TEST(misaligned_bytes_of_a_file_are_copied_and_hold_no_descriptor)
{
    put_split_model();
    onnxsize_model *model = open_path("m.onnx");
    const int descriptors = open_descriptors();
    mapped(model, 2, 2, shifted_by_one(), true);
    mapped(model, 3, 4096, wire("*100/4"), true);
    assert_int_equal(open_descriptors(), descriptors);
    onnxsize_model_free(model);
}

TEST(a_short_file_is_an_error_until_its_download_ends)
{
    put("m.onnx", split_model());
    put("d", wire("*65536/1 *10/2"));
    onnxsize_model *model = open_path("m.onnx");
    FAILS(TRUNCATED, try_map(model, 1, 0));
    SAYS("ends at 65,546 bytes");
    put("d", wire("*65536/1 *70001/2"));
    mapped(model, 1, 0, wire("*70000/2"), false);
    onnxsize_model_free(model);
}

TEST(a_file_that_is_cut_after_it_was_mapped_is_an_error)
{
    put_split_model();
    onnxsize_model *model = open_path("m.onnx");
    OK(try_map(model, 0, 0));
    OK(try_map(model, 3, 0));
    assert_int_equal(truncate("d", 0), 0);
    FAILS(REFUSED, try_map(model, 1, 0));
    assert_int_equal(truncate("m.onnx", 0), 0);
    FAILS(REFUSED, try_map(model, 3, 4096));
    onnxsize_model_free(model);
}

TEST(mapping_follows_the_path_rules)
{
    assert_int_equal(mkdir("in", 0700) | symlink("../secret", "in/link"), 0);
    put("secret", wire("*8"));
    put("in/m.onnx",
        wire("graph{ " REFERENCE("a", "8", "../secret", "0") REFERENCE("b", "8", "link", "0") "}"));
    onnxsize_model *model = open_path("in/m.onnx");
    FAILS(REFUSED, try_map(model, 0, 0));
    FAILS(REFUSED, try_map(model, 1, 0));
    OK(onnxsize_model_set_folder(model, NULL, ".", &rig.error));
    assert_ptr_equal(mapped(model, 0, 0, wire("*8"), false),
                     mapped(model, 1, 0, wire("*8"), false));
    onnxsize_model_free(model);
}

TEST(a_new_folder_gives_new_bytes_and_keeps_the_old_pointers)
{
    put("m.onnx", wire("graph{ " REFERENCE("a", "8", "d", "1") "}"));
    put("d", wire("<00> *8/1"));
    put("other", wire("<00> *8/2"));
    onnxsize_model *model = open_path("m.onnx");
    const uint8_t *before = mapped(model, 0, 0, wire("*8/1"), false);
    mapped(model, 0, 2, wire("*8/1"), true);
    OK(onnxsize_model_set_folder(model, "other", NULL, &rig.error));
    mapped(model, 0, 0, wire("*8/2"), false);
    mapped(model, 0, 2, wire("*8/2"), true);
    assert_memory_equal(before, wire("*8/1")->data, 8);
    onnxsize_model_free(model);
}

TEST(bound_files_and_lenders_are_mapped_in_place)
{
    put_split_model();
    onnxsize_model *lender = open_path("m.onnx");
    onnxsize_model *model = opened(wire("graph{ initializer{ dims:65536 data_type:2 } }"));
    OK(onnxsize_model_bind_from(model, 0, lender, 0, &rig.error));
    assert_ptr_equal(mapped(model, 0, 0, wire("*65536/1"), false),
                     mapped(lender, 0, 0, wire("*65536/1"), false));
    onnxsize_source file = {.struct_size = sizeof file};
    OK(onnxsize_source_open_file("d", NULL, &file, &rig.error));
    const onnxsize_payload range = {
        .struct_size = sizeof range, .size = 65536, .source = &file, .offset = 65536};
    OK(onnxsize_model_bind_at(model, 0, &range, &rig.error));
    const uint8_t *data = mapped(model, 0, 0, wire("*65536/2"), false);
    onnxsize_source_close_file(&file);
    onnxsize_model_free(lender);
    assert_memory_equal(data, wire("*65536/2")->data, 65536);
}

/* As a resolver does that unpacks an archive: each file exists only while it is open. */
static int32_t unpack(void *user, const char *location, onnxsize_source *source,
                      onnxsize_error *failure)
{
    (void)location;
    put("unpacked", user);
    return onnxsize_source_open_file("unpacked", NULL, source, failure);
}

static void remove_unpacked(void *user, onnxsize_source *source)
{
    (void)user;
    onnxsize_source_close_file(source);
    assert_int_equal(remove("unpacked"), 0);
}

TEST(a_resolvers_temporary_file_is_mapped_and_closed)
{
    rig.open.resolve = unpack;
    rig.open.close = remove_unpacked;
    rig.open.user = wire("*65536/1 *70001/2");
    const onnxsize_model *model = opened(split_model());
    const uint8_t *a = mapped(model, 0, 0, wire("*65536/1"), false);
    assert_ptr_equal(mapped(model, 1, 0, wire("*70000/2"), false), a + 65536);
    assert_int_equal(scratch_count(), 0);
}

enum { MANY = 300 };

/* Tensor number i has i % 7 floats of pattern i, and a name whose length shifts them. */
static message *many_small_tensors(void)
{
    message *tensors = wire("");
    message *model = wire("");
    for (unsigned i = 0; i < MANY; i++)
        wire_append(tensors, "@Graph initializer{ dims:%u data_type:1 name'%.*s' %s{ *%u/%u } }",
                    i % 7, i % 5, "abcd", i % 3 ? "raw_data" : "float_data", i % 7 * 4, i);
    wire_append(model, "<3a> %zu", tensors->size);
    message_append(model, tensors->data, tensors->size);
    return model;
}

TEST(many_small_tensors_share_blocks_and_only_misaligned_ones_are_copies)
{
    static const uint64_t aligns[] = {0, 16, 256};
    const message *bytes = many_small_tensors();
    put("m.onnx", bytes);
    onnxsize_model *model = open_path("m.onnx");
    const uint8_t *last = mapped(model, MANY - 1, 1, wire("*20/%u", MANY - 1), false);
    const uint8_t *file = last + 20 - bytes->size;
    const size_t blocks = rig.heap.blocks;
    for (size_t a = 0; a < COUNT(aligns); a++) {
        for (unsigned i = MANY; i--;) {
            if (i % 7 == 0)
                continue;
            const message *expected = wire("*%u/%u", i % 7 * 4, i);
            const size_t offset = (size_t)(mapped(model, i, 1, expected, false) - file);
            const uint64_t align = aligns[a] ? aligns[a] : 4;
            rig.heap.fault = (fault){.at = 1 + i % 2};
            const onnxsize_status status = try_map(model, i, aligns[a]);
            assert_int_equal(status, fault_struck(&rig.heap.fault) ? ONNXSIZE_ERROR_MEMORY : 0);
            rig.heap.fault = (fault){0};
            const uint8_t *data = mapped(model, i, aligns[a], expected, offset % align != 0);
            assert_int_equal((uintptr_t)data % align, 0);
        }
    }
    assert_in_range(rig.heap.blocks - blocks, 1, 10);
    onnxsize_model_free(model);
}

TEST(many_small_tensors_are_refused_once_their_file_is_cut)
{
    put("m.onnx", many_small_tensors());
    onnxsize_model *model = open_path("m.onnx");
    OK(try_map(model, 1, 1));
    assert_int_equal(truncate("m.onnx", 0), 0);
    assert_int_equal(nanosleep(&(struct timespec){0, 10000}, NULL), 0);
    FAILS(REFUSED, try_map(model, 2, 1));
    FAILS(REFUSED, try_map(model, MANY - 1, 256));
    onnxsize_model_free(model);
}

TEST(each_allocation_may_fail)
{
    put_split_model();
    for (uint64_t at = 1, failures = 1; failures; at++) {
        onnxsize_model *model = open_path("m.onnx");
        onnxsize_payload copy = payload_of(wire("*5"));
        copy.flags = ONNXSIZE_PAYLOAD_COPY;
        copy.type = ONNXSIZE_TYPE_UINT8;
        copy.rank = 1;
        copy.dims = (const int64_t[]){5};
        OK(onnxsize_model_add(model, "added", &copy, &rig.error));
        const message *expected[] = {wire("*65536/1"), wire("*70000/2"), shifted_by_one(),
                                     wire("*100/4"), wire("*5")};
        rig.heap.fault = (fault){.at = at};
        failures = 0;
        for (uint64_t i = 0; i < COUNT(expected); i++) {
            const uint64_t align = i == 2 || i == 3 ? 4096 : 0;
            const onnxsize_status status = try_map(model, i, align);
            assert_true(status == ONNXSIZE_OK || status == ONNXSIZE_ERROR_MEMORY);
            failures += status != ONNXSIZE_OK;
            if (status != ONNXSIZE_OK)
                mapped(model, i, align, expected[i], align != 0);
        }
        assert_int_equal(failures, fault_struck(&rig.heap.fault));
        rig.heap.fault = (fault){0};
        onnxsize_model_free(model);
        assert_int_equal(rig.heap.blocks, 0);
    }
}

static onnxsize_file file_at(const onnxsize_model *model, uint64_t index)
{
    onnxsize_file file = {.struct_size = sizeof file};
    OK(onnxsize_model_file(model, index, &file, &rig.error));
    assert_int_equal(file.limit, ONNXSIZE_NONE);
    return file;
}

static void expect_path(const char *path, const char *relative)
{
    char *here = realpath(".", NULL);
    assert_string_equal(path, as_text(wire("'%s/%s'", here, relative)));
    free(here);
}

#define CONTEXT_NODE(file)                                                                         \
    "node{ op_type'EPContext' domain'com.microsoft' attribute{ name'embed_mode' i:0 }"             \
    " attribute{ name'ep_cache_context' s'" file "' } } "

TEST(an_attached_model_has_the_side_files_of_each_of_its_lenders)
{
    assert_int_equal(mkdir("a", 0700) | mkdir("b", 0700) | mkdir("out", 0700), 0);
    put("a/m.onnx", wire("graph{ " CONTEXT_NODE("one") "}"));
    put("b/m.onnx", wire("graph{ " CONTEXT_NODE("two") "}"));
    put("a/one", wire("*9/1"));
    put("b/two", wire("*9/2"));
    onnxsize_model *lenders[] = {open_path("a/m.onnx"), open_path("b/m.onnx")};
    onnxsize_model *merged = opened(wire("graph{ " CONTEXT_NODE("two") CONTEXT_NODE("one") "}"));
    for (size_t i = 0; i < COUNT(lenders); i++) {
        onnxsize_status status = ONNXSIZE_ERROR_MEMORY;
        for (uint64_t at = 1; status == ONNXSIZE_ERROR_MEMORY; at++) {
            rig.heap.fault = (fault){.at = at};
            status = onnxsize_model_attach(merged, lenders[i], NULL, 0, &rig.error);
        }
        rig.heap.fault = (fault){0};
        OK(status);
    }
    expect_path(file_at(merged, 0).path, "b/two");
    OK(onnxsize_model_save(merged, "out/m.onnx", NULL, NULL, NULL, &rig.error));
    assert_file_holds("out/one", wire("*9/1")->data, 9);
    assert_file_holds("out/two", wire("*9/2")->data, 9);
    assert_int_equal(remove("out/one"), 0);
    put("a/one", wire("*10/3"));
    FAILS(REFUSED, onnxsize_model_save(merged, "out/m.onnx", NULL, NULL, NULL, &rig.error));
    onnxsize_model_free(lenders[0]);
    onnxsize_model_free(lenders[1]);
}

TEST(a_files_path_is_where_the_library_looks)
{
    const message *bytes =
        wire("graph{ " CONTEXT_NODE("code") REFERENCE("a", "8", "./s//d", "0") "}");
    assert_null(file_at(opened(bytes), 0).path);
    assert_int_equal(mkdir("data", 0700), 0);
    put("m.onnx", bytes);
    put("renamed", wire("*8"));
    onnxsize_model *model = open_path("m.onnx");
    const char *first = file_at(model, 0).path;
    OK(onnxsize_model_set_folder(model, "data", NULL, &rig.error));
    expect_path(first, "s/d");
    expect_path(file_at(model, 0).path, "data/s/d");
    expect_path(file_at(model, 1).path, "code");
    OK(onnxsize_model_set_folder(model, "renamed", NULL, &rig.error));
    expect_path(file_at(model, 0).path, "renamed");
    onnxsize_model_free(model);
}

TEST(an_empty_folder_is_never_the_working_directory)
{
    const message *bytes =
        wire("graph{ " REFERENCE("a", "8", "d", "0") REFERENCE("b", "8", "../d", "0") "}");
    assert_int_equal(mkdir("in", 0700), 0);
    put("d", wire("*8/1"));
    put("in/d", wire("*8/2"));
    put("in/m.onnx", bytes);
    onnxsize_model *in_memory = opened(bytes);
    FAILS(ARGUMENT, onnxsize_model_set_folder(in_memory, "", "in", &rig.error));
    FAILS(ARGUMENT, onnxsize_model_set_folder(in_memory, NULL, "in", &rig.error));
    FAILS(NOT_FOUND, try_map(in_memory, 0, 0));
    onnxsize_model *model = open_path("in/m.onnx");
    OK(onnxsize_model_set_folder(model, "", "", &rig.error));
    mapped(model, 0, 0, wire("*8/2"), false);
    FAILS(REFUSED, try_map(model, 1, 0));
    onnxsize_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DISK(a_file_is_mapped_once_under_any_spelling_and_holds_no_descriptor),
        ON_DISK(misaligned_bytes_of_a_file_are_copied_and_hold_no_descriptor),
        ON_DISK(a_short_file_is_an_error_until_its_download_ends),
        ON_DISK(a_file_that_is_cut_after_it_was_mapped_is_an_error),
        ON_DISK(mapping_follows_the_path_rules),
        ON_DISK(a_new_folder_gives_new_bytes_and_keeps_the_old_pointers),
        ON_DISK(bound_files_and_lenders_are_mapped_in_place),
        ON_DISK(a_resolvers_temporary_file_is_mapped_and_closed),
        ON_DISK(many_small_tensors_share_blocks_and_only_misaligned_ones_are_copies),
        ON_DISK(many_small_tensors_are_refused_once_their_file_is_cut),
        ON_DISK(each_allocation_may_fail),
        ON_DISK(an_attached_model_has_the_side_files_of_each_of_its_lenders),
        ON_DISK(a_files_path_is_where_the_library_looks),
        ON_DISK(an_empty_folder_is_never_the_working_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
