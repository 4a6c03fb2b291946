/* Files as sources: what they tell of themselves, and models that lend their tensors to another. */
#define _GNU_SOURCE

#include "scratch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

static void a_source_tells_its_real_path_and_its_descriptor(void **state)
{
    (void)state;
    char expected[PATH_MAX];
    char bytes[3] = "";
    write_file("file", "abc", 3);
    assert_true(!symlink("file", "link") && realpath("file", expected));
    onnxsize_source source = {.struct_size = sizeof source};
    SUCCEEDS(onnxsize_source_open_file("./link", NULL, &source, &error));
    assert_string_equal(source.path, expected);
    assert_int_equal(pread((int)source.handle, bytes, 2, 1), 2);
    assert_string_equal(bytes, "bc");
    onnxsize_source_close_file(&source);
    assert_null(source.path);
}

static void the_shorter_source_of_the_first_release_is_not_written_past(void **state)
{
    (void)state;
    write_file("file", "abc", 3);
    onnxsize_source source = {
        .struct_size = offsetof(onnxsize_source, path), .path = "ours", .handle = 7};
    SUCCEEDS(onnxsize_source_open_file("file", NULL, &source, &error));
    assert_int_equal(source.size, 3);
    onnxsize_source_close_file(&source);
    assert_string_equal(source.path, "ours");
    assert_int_equal(source.handle, 7);
}

static void a_model_whose_file_is_closed_can_be_listed_and_not_saved(void **state)
{
    (void)state;
    save_small("m.onnx", "w.bin", 1);
    onnxsize_model *model = NULL;
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, &model, &error));
    onnxsize_model_close_file(model);
    onnxsize_model_close_file(model);
    onnxsize_model_close_file(NULL);
    /* This takes the descriptor that was freed. */
    FILE *other = fopen("m.onnx", "rb");
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    SUCCEEDS(onnxsize_model_tensor(model, 0, &tensor, &error));
    assert_string_equal(tensor.name, "w");
    assert_int_equal(onnxsize_model_save(model, "n.onnx", NULL, NULL, NULL, &error),
                     ONNXSIZE_ERROR_IO);
    assert_int_equal(error.code, EBADF);
    onnxsize_model_free(model);
    assert_int_equal(fclose(other), 0);
}

/* A model in memory whose tensor is that of the model at "m.onnx", which has it in "w.bin". */
static onnxsize_model *borrow(onnxsize_model **lender)
{
    save_small("m.onnx", "w.bin", 1);
    SUCCEEDS(onnxsize_model_open_file("m.onnx", NULL, lender, &error));
    onnxsize_model *model = model_of((onnxsize_payload){0}, SMALL_WEIGHT);
    SUCCEEDS(onnxsize_model_bind_from(model, 0, *lender, 0, &error));
    return model;
}

static void a_borrower_replaces_its_lender_as_in_place_and_else_spares_its_files(void **state)
{
    (void)state;
    onnxsize_model *lender = NULL;
    onnxsize_model *model = borrow(&lender);
    const onnxsize_plan_options placement = external_to("w.bin");
    onnxsize_write_options writing = unsynced();
    const uint64_t before = scratch_hash();
    writing.flags = ONNXSIZE_WRITE_FORCE;
    assert_int_equal(onnxsize_model_save(model, "n.onnx", &placement, &writing, NULL, &error),
                     ONNXSIZE_ERROR_REFUSED);
    writing.flags |= ONNXSIZE_WRITE_DIRECT;
    assert_int_equal(onnxsize_model_save(model, "m.onnx", NULL, &writing, NULL, &error),
                     ONNXSIZE_ERROR_REFUSED);
    assert_int_equal(onnxsize_model_save(model, "w.bin", NULL, &writing, NULL, &error),
                     ONNXSIZE_ERROR_REFUSED);
    assert_int_equal(scratch_hash(), before);
    SUCCEEDS(onnxsize_model_save(model, "m.onnx", &placement, NULL, NULL, &error));
    uint8_t *weights = make_weights(SMALL_WEIGHT, 1);
    assert_file_holds("w.bin", weights, SMALL_WEIGHT);
    assert_int_equal(scratch_count(), 2);
    free(weights);
    onnxsize_model_free(model);
    onnxsize_model_free(lender);
}

/* Changes only the time of the file that is its `user`, once every byte is written. */
static int32_t touch_at_the_end(void *user, uint64_t done, uint64_t total)
{
    return done == total ? utime(user, &(struct utimbuf){1, 1}) : 0;
}

static void expect_change_is_noticed(const onnxsize_model *model, char *path)
{
    onnxsize_write_options writing = unsynced();
    writing.progress = touch_at_the_end;
    writing.user = path;
    assert_int_equal(onnxsize_model_save(model, "n.onnx", NULL, &writing, NULL, &error),
                     ONNXSIZE_ERROR_REFUSED);
    assert_non_null(strstr(error.message, path));
    assert_int_equal(access("n.onnx", F_OK), -1);
}

static void a_lenders_or_a_bound_file_that_changes_fails_the_save(void **state)
{
    (void)state;
    onnxsize_model *lender = NULL;
    onnxsize_model *model = borrow(&lender);
    expect_change_is_noticed(model, "w.bin");
    onnxsize_model_free(model);
    onnxsize_model_free(lender);
    model = borrow(&lender);
    expect_change_is_noticed(model, "m.onnx");
    onnxsize_model_free(model);
    onnxsize_model_free(lender);
    model = borrow(&lender);
    save_small("b.onnx", "bound.bin", 2);
    onnxsize_source source = {.struct_size = sizeof source};
    SUCCEEDS(onnxsize_source_open_file("bound.bin", NULL, &source, &error));
    const onnxsize_payload payload = {
        .struct_size = sizeof payload, .size = SMALL_WEIGHT, .source = &source};
    SUCCEEDS(onnxsize_model_bind(model, "w", &payload, &error));
    expect_change_is_noticed(model, "bound.bin");
    onnxsize_model_free(model);
    onnxsize_model_free(lender);
    onnxsize_source_close_file(&source);
}

static void a_plan_made_without_its_folder_is_refused_where_it_would_do_damage(void **state)
{
    (void)state;
    save_small("other.onnx", "model.onnx.data", 1);
    uint8_t *weights = make_weights(SMALL_WEIGHT, 2);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, SMALL_WEIGHT);
    const onnxsize_plan_options placement = external_to(NULL);
    onnxsize_plan *plan = NULL;
    SUCCEEDS(onnxsize_plan_create(model, &placement, &plan, &error));
    assert_int_equal(onnxsize_plan_save(plan, ".", NULL, &error), ONNXSIZE_ERROR_REFUSED);
    assert_non_null(strstr(error.message, "other.onnx"));
    onnxsize_plan_free(plan);
    onnxsize_model_free(model);
    free(weights);
}

static void a_plan_for_a_path_needs_neither_the_folder_nor_the_weights(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"none/m.onnx", "m.onnx.data"},
                                           {"m.onnx", "m.onnx.2.data"}};
    save_small("other.onnx", "m.onnx.data", 1);
    onnxsize_model *model = model_of((onnxsize_payload){0}, SMALL_WEIGHT);
    const onnxsize_plan_options placement = external_to(NULL);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        onnxsize_plan *plan = NULL;
        onnxsize_file file = {.struct_size = sizeof file};
        SUCCEEDS(onnxsize_model_plan(model, cases[i][0], &placement, &plan, &error));
        SUCCEEDS(onnxsize_plan_output(plan, 1, &file, &error));
        assert_string_equal(file.name, cases[i][1]);
        onnxsize_plan_free(plan);
    }
    onnxsize_model_free(model);
}

static int32_t cancel_third(void *user, uint64_t done, uint64_t total)
{
    uint64_t *seen = user; /* the last count, and how often it has come */
    (void)total;
    seen[1] = done == seen[0] ? seen[1] + 1 : 0;
    seen[0] = done;
    return seen[1] == 3;
}

static void a_save_that_waits_for_a_pipe_can_be_cancelled(void **state)
{
    (void)state;
    uint8_t *weights = make_weights(4 * MIB, 1);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, 4 * MIB);
    uint64_t seen[2] = {0};
    onnxsize_write_options writing = unsynced();
    writing.progress = cancel_third;
    writing.user = seen;
    assert_int_equal(mkfifo("pipe", S_IRWXU), 0);
    assert_int_equal(onnxsize_model_save(model, "pipe", NULL, &writing, NULL, &error),
                     ONNXSIZE_ERROR_CANCELLED);
    assert_int_equal(seen[0], 0);
    FILE *idle_reader = fopen("pipe", "r+");
    seen[1] = 0;
    assert_int_equal(onnxsize_model_save(model, "pipe", NULL, &writing, NULL, &error),
                     ONNXSIZE_ERROR_CANCELLED);
    assert_true(seen[0] > 0 && !fclose(idle_reader) && !remove("pipe"));
    onnxsize_model_free(model);
    free(weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_source_tells_its_real_path_and_its_descriptor),
        SCRATCH_TEST(the_shorter_source_of_the_first_release_is_not_written_past),
        SCRATCH_TEST(a_model_whose_file_is_closed_can_be_listed_and_not_saved),
        SCRATCH_TEST(a_borrower_replaces_its_lender_as_in_place_and_else_spares_its_files),
        SCRATCH_TEST(a_lenders_or_a_bound_file_that_changes_fails_the_save),
        SCRATCH_TEST(a_plan_made_without_its_folder_is_refused_where_it_would_do_damage),
        SCRATCH_TEST(a_plan_for_a_path_needs_neither_the_folder_nor_the_weights),
        SCRATCH_TEST(a_save_that_waits_for_a_pipe_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
