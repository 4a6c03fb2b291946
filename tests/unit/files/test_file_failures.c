/* Every allocation and every callback of the file functions fails in turn, and so does misuse. */
#include "scratch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { CALLBACK_CODE = 77, PAST_ANY_PATH = 5000 };

/* The step that fails, counting from 1; allocations and callbacks are both steps. */
static size_t doomed;
static size_t steps;
static size_t live_blocks;
static onnxsize_status expected;

static bool step_fails(onnxsize_status status)
{
    if (++steps == doomed)
        expected = status;
    return steps == doomed;
}

static void *reallocate(void *user, void *memory, size_t size)
{
    (void)user;
    if (!size) {
        live_blocks--;
        free(memory);
        return NULL;
    }
    /* Memory stays short, since indexing another model may try one allocation twice. */
    if (expected == ONNXSIZE_ERROR_MEMORY || step_fails(ONNXSIZE_ERROR_MEMORY))
        return NULL;
    live_blocks += !memory;
    return realloc(memory, size);
}

static const onnxsize_allocator allocator = {reallocate, NULL};

static int32_t progress(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    assert_true(done <= total);
    return step_fails(ONNXSIZE_ERROR_CANCELLED) ? CALLBACK_CODE : 0;
}

static int32_t report(void *user, int32_t severity, const char *message)
{
    (void)user;
    assert_int_equal(severity, ONNXSIZE_SEVERITY_WARNING);
    assert_non_null(strstr(message, "old.bin"));
    return step_fails(ONNXSIZE_ERROR_CALLBACK) ? CALLBACK_CODE : 0;
}

static onnxsize_write_options watched(void)
{
    onnxsize_write_options options = unsynced();
    options.allocator = &allocator;
    options.progress = progress;
    options.report = report;
    return options;
}

/* Runs a job until none of its steps is left to fail. No failure may change a file. */
static void fail_each_step(onnxsize_status (*job)(void))
{
    const uint64_t before = scratch_hash();
    for (doomed = 1;; doomed++) {
        steps = 0;
        expected = ONNXSIZE_OK;
        const onnxsize_status status = job();
        assert_int_equal(status, expected);
        assert_int_equal(live_blocks, 0);
        if (status == ONNXSIZE_OK)
            break;
        assert_int_equal(error.status, status);
        assert_int_equal(error.code, status == ONNXSIZE_ERROR_MEMORY ? 0 : CALLBACK_CODE);
        assert_int_equal(scratch_hash(), before);
    }
    assert_true(doomed > 1);
}

static void assert_small_weights(const char *path, unsigned seed)
{
    uint8_t *weights = make_weights(SMALL_WEIGHT, seed);
    assert_file_holds(path, weights, SMALL_WEIGHT);
    free(weights);
}

static onnxsize_status save_in_place(void)
{
    const onnxsize_plan_options placement = external_to("a/b/new.bin");
    const onnxsize_write_options writing = watched();
    return onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error);
}

static void a_save_in_place_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "old.bin", 1);
    fail_each_step(save_in_place);
    assert_small_weights("a/b/new.bin", 1);
}

static onnxsize_status bind_and_save(onnxsize_model *model, const onnxsize_source *source)
{
    const onnxsize_payload payload = {
        .struct_size = sizeof payload, .size = SMALL_WEIGHT, .source = source};
    const onnxsize_plan_options placement = external_to("new.bin");
    const onnxsize_write_options writing = watched();
    onnxsize_plan *plan = NULL;
    onnxsize_status status = onnxsize_model_set_folder(model, ".", ".", &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_bind(model, "w", &payload, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_save(model, "m.onnx", &placement, &writing, &plan, &error);
    assert_true(!plan == (status != ONNXSIZE_OK));
    onnxsize_plan_free(plan);
    return status;
}

static onnxsize_status save_over_another(void)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &allocator;
    onnxsize_source source = {.struct_size = sizeof source};
    onnxsize_model *model = NULL;
    onnxsize_status status = onnxsize_source_open_file("bound.bin", &allocator, &source, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_open_file("s.onnx", &options, &model, &error);
    if (status == ONNXSIZE_OK)
        status = bind_and_save(model, &source);
    onnxsize_model_free(model);
    onnxsize_source_close_file(&source);
    return status;
}

static void opening_binding_and_replacing_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "old.bin", 1);
    save_small("s.onnx", "s.bin", 2);
    save_small("b.onnx", "bound.bin", 3);
    fail_each_step(save_over_another);
    assert_small_weights("new.bin", 3);
}

static onnxsize_status save_keeping_references(void)
{
    onnxsize_plan_options placement = external_to(NULL);
    placement.flags = ONNXSIZE_PLAN_KEEP_REFS;
    const onnxsize_write_options writing = watched();
    return onnxsize_save("m.onnx", "far/m.onnx", &placement, &writing, &error);
}

static void keeping_references_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "old.bin", 1);
    assert_int_equal(mkdir("far", S_IRWXU), 0);
    fail_each_step(save_keeping_references);
    assert_int_equal(scratch_count(), 4);
}

static onnxsize_status save_beside_others(void)
{
    onnxsize_plan_options placement = external_to(NULL);
    placement.progress = progress;
    const onnxsize_write_options writing = watched();
    return onnxsize_save("s.onnx", "m.onnx", &placement, &writing, &error);
}

static void looking_at_other_models_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("differs.onnx", "m.onnx.data", 1);
    save_small("equal.onnx", "m.onnx.2.data", 2);
    save_small("s.onnx", "s.bin", 2);
    write_file("damaged.onnx", "\x3a\x7f", 2);
    fail_each_step(save_beside_others);
    assert_small_weights("m.onnx.data", 1);
    assert_small_weights("m.onnx.2.data", 2);
    assert_int_equal(scratch_count(), 8);
}

static onnxsize_status save_back_and_prune(void)
{
    onnxsize_plan_options placement = external_to("pruned.bin");
    onnxsize_write_options writing = watched();
    writing.flags = ONNXSIZE_WRITE_PRUNE;
    return onnxsize_save("m.onnx", "m.onnx", &placement, &writing, &error);
}

static onnxsize_status save_back(void)
{
    const onnxsize_write_options writing = watched();
    return onnxsize_save("m.onnx", "m.onnx", NULL, &writing, &error);
}

static void keeping_names_and_pruning_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "old.bin", 1);
    fail_each_step(save_back);
    assert_small_weights("old.bin", 1);
    fail_each_step(save_back_and_prune);
    assert_small_weights("pruned.bin", 1);
    assert_int_equal(scratch_count(), 2);
}

static onnxsize_status plan_a_refusal(void)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &allocator;
    onnxsize_plan_options placement = external_to("old.bin");
    placement.report = report;
    onnxsize_model *model = NULL;
    onnxsize_plan *plan = NULL;
    onnxsize_status status = onnxsize_model_open_file("s.onnx", &options, &model, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_plan(model, "m.onnx", &placement, &plan, &error);
    assert_true(!plan == (status != ONNXSIZE_OK));
    onnxsize_plan_free(plan);
    onnxsize_model_free(model);
    return status;
}

static void foretelling_a_refusal_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("other.onnx", "old.bin", 1);
    save_small("s.onnx", "s.bin", 2);
    fail_each_step(plan_a_refusal);
}

static int32_t note_found(void *user, const onnxsize_file *file)
{
    static const char *const names[] = {"m.onnx", "sub/n.onnx", "sub/gone.onnx.data"};
    size_t *count = user;
    assert_in_range(*count, 0, 2);
    assert_string_equal(file->name, names[*count]);
    assert_int_equal(file->kind, ++*count < 3 ? ONNXSIZE_FILE_MODEL : ONNXSIZE_FILE_DATA);
    return step_fails(ONNXSIZE_ERROR_CALLBACK) ? CALLBACK_CODE : 0;
}

static onnxsize_status survey(void)
{
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &allocator;
    size_t count = 0;
    const onnxsize_status status = onnxsize_survey(".", &options, note_found, &count, &error);
    assert_true(status != ONNXSIZE_OK || count == 3);
    return status;
}

static void a_survey_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "sub/m.onnx.data", 1);
    save_small("sub/n.onnx", "n.onnx.data", 2);
    write_file("sub/gone.onnx.data", "\0\0\0", 3);
    fail_each_step(survey);
}

/* The committed model refers to "new.bin" at offset 0, where the writer puts its one tensor. */
static onnxsize_status write_and_commit(void)
{
    const onnxsize_plan_options placement = external_to("new.bin");
    const onnxsize_write_options writing = watched();
    uint8_t *weights = make_weights(SMALL_WEIGHT, 2);
    const int64_t dims[] = {SMALL_WEIGHT};
    const onnxsize_payload payload = {.struct_size = sizeof payload,
                                      .type = ONNXSIZE_TYPE_UINT8,
                                      .rank = 1,
                                      .dims = dims,
                                      .data = weights};
    onnxsize_placement added = {.struct_size = sizeof added};
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = &allocator;
    onnxsize_writer *writer = NULL;
    onnxsize_model *model = NULL;
    onnxsize_status status =
        onnxsize_writer_open_file("m.onnx", &placement, &writing, &writer, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_writer_add(writer, "w", 0, &payload, &added, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_model_open_file("graph.pb", &options, &model, &error);
    if (status == ONNXSIZE_OK)
        status = onnxsize_writer_commit(writer, model, NULL, &error);
    onnxsize_writer_free(writer);
    onnxsize_model_free(model);
    free(weights);
    return status;
}

static void a_writer_can_fail_at_every_step(void **state)
{
    (void)state;
    save_small("m.onnx", "old.bin", 1);
    save_small("graph.pb", "new.bin", 1);
    assert_int_equal(remove("new.bin"), 0);
    fail_each_step(write_and_commit);
    assert_small_weights("new.bin", 2);
}

static onnxsize_status recover(void)
{
    return onnxsize_recover("m.onnx", &allocator, &error);
}

static void a_recovery_can_fail_at_every_step(void **state)
{
    (void)state;
    static const char names[] = "m.onnx\0w.bin";
    save_small("m.onnx", "w.bin", 1);
    const uint64_t whole = scratch_hash();
    assert_int_equal(mkdir(".m.onnx.onnxsize-save", S_IRWXU), 0);
    assert_int_equal(rename("m.onnx", ".m.onnx.onnxsize-save/new-0"), 0);
    assert_int_equal(rename("w.bin", ".m.onnx.onnxsize-save/new-1"), 0);
    write_file(".m.onnx.onnxsize-save/names", names, sizeof names);
    onnxsize_model *model = NULL;
    assert_int_equal(onnxsize_model_open_file("m.onnx", NULL, &model, NULL),
                     ONNXSIZE_ERROR_INTERRUPTED);
    fail_each_step(recover);
    assert_int_equal(scratch_hash(), whole);
    SUCCEEDS(onnxsize_recover("m.onnx", NULL, &error));
    SUCCEEDS(onnxsize_recover("no/such/m.onnx", NULL, &error));
    assert_int_equal(scratch_hash(), whole);
}

static void wrong_arguments_give_a_status(void **state)
{
    (void)state;
    const uint8_t weight = 1;
    onnxsize_model *model = model_of((onnxsize_payload){.data = &weight}, 1);
    onnxsize_model *opened = model;
    onnxsize_plan *plan = NULL;
    SUCCEEDS(onnxsize_plan_create(model, NULL, &plan, &error));
    onnxsize_plan *saved = plan;
    onnxsize_source unsized = {0};
    onnxsize_source too_short = {.struct_size = sizeof(uint64_t)};
    const onnxsize_write_options zeroed = {0};
    onnxsize_write_options direct = unsynced();
    direct.flags = ONNXSIZE_WRITE_DIRECT;
    onnxsize_writer *writer = NULL;
    const onnxsize_status statuses[] = {
        onnxsize_save(NULL, "m", NULL, NULL, NULL),
        onnxsize_save("m", NULL, NULL, NULL, NULL),
        onnxsize_save("m", "n", NULL, &zeroed, NULL),
        onnxsize_model_open_file(NULL, NULL, &opened, NULL),
        onnxsize_model_open_file("m", NULL, NULL, NULL),
        onnxsize_model_set_folder(NULL, ".", NULL, NULL),
        onnxsize_model_set_folder(model, NULL, ".", NULL),
        onnxsize_model_save(NULL, "m", NULL, NULL, &saved, NULL),
        onnxsize_model_save(model, NULL, NULL, NULL, NULL, NULL),
        onnxsize_model_save(model, "", NULL, NULL, NULL, NULL),
        onnxsize_model_save(model, "./", NULL, NULL, NULL, NULL),
        onnxsize_model_save(model, "..", NULL, NULL, NULL, NULL),
        onnxsize_plan_save(NULL, ".", NULL, NULL),
        onnxsize_plan_save(plan, NULL, NULL, NULL),
        onnxsize_plan_save(plan, ".", &zeroed, NULL),
        onnxsize_recover(NULL, NULL, NULL),
        onnxsize_survey(NULL, NULL, note_found, NULL, NULL),
        onnxsize_survey(".", NULL, NULL, NULL, NULL),
        onnxsize_writer_open_file(NULL, NULL, NULL, &writer, NULL),
        onnxsize_writer_open_file("m", NULL, NULL, NULL, NULL),
        onnxsize_writer_open_file("./", NULL, NULL, &writer, NULL),
        onnxsize_writer_open_file("m", NULL, &direct, &writer, NULL),
        onnxsize_source_open_file(NULL, NULL, &too_short, NULL),
        onnxsize_source_open_file("m", NULL, NULL, NULL),
        onnxsize_source_open_file("m", NULL, &unsized, NULL),
        onnxsize_source_open_file("m", NULL, &too_short, NULL),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_int_equal(statuses[i], ONNXSIZE_ERROR_ARGUMENT);
    assert_null(opened);
    assert_null(saved);
    onnxsize_source_close_file(NULL);
    onnxsize_source_close_file(&unsized);
    assert_int_equal(scratch_count(), 0);
    onnxsize_plan_free(plan);
    onnxsize_model_free(model);
}

static void the_systems_own_code_reaches_the_caller(void **state)
{
    (void)state;
    static char endless[PAST_ANY_PATH];
    for (size_t i = 0; i + 1 < sizeof endless; i++)
        endless[i] = i % 2 ? '/' : '.';
    save_small("m.onnx", "w.bin", 1);
    assert_int_equal(onnxsize_save("none", "n", NULL, NULL, &error), ONNXSIZE_ERROR_NOT_FOUND);
    assert_int_equal(error.code, ENOENT);
    assert_int_equal(onnxsize_save(".", "n", NULL, NULL, &error), ONNXSIZE_ERROR_IO);
    assert_int_equal(error.code, EISDIR);
    assert_int_equal(onnxsize_save("m.onnx", "w.bin/n", NULL, NULL, &error), ONNXSIZE_ERROR_IO);
    assert_int_equal(error.code, ENOTDIR);
    assert_int_equal(onnxsize_save("m.onnx", endless, NULL, NULL, &error), ONNXSIZE_ERROR_IO);
    assert_int_equal(error.code, ENAMETOOLONG);
    assert_int_equal(onnxsize_save(endless, "n", NULL, NULL, &error), ONNXSIZE_ERROR_IO);
    assert_int_equal(error.code, ENAMETOOLONG);
    assert_int_equal(remove("w.bin"), 0);
    assert_int_equal(onnxsize_save("m.onnx", "n", NULL, NULL, &error), ONNXSIZE_ERROR_NOT_FOUND);
    assert_int_equal(error.code, ENOENT);
    assert_int_equal(scratch_count(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_save_in_place_can_fail_at_every_step),
        SCRATCH_TEST(opening_binding_and_replacing_can_fail_at_every_step),
        SCRATCH_TEST(keeping_references_can_fail_at_every_step),
        SCRATCH_TEST(looking_at_other_models_can_fail_at_every_step),
        SCRATCH_TEST(keeping_names_and_pruning_can_fail_at_every_step),
        SCRATCH_TEST(foretelling_a_refusal_can_fail_at_every_step),
        SCRATCH_TEST(a_survey_can_fail_at_every_step),
        SCRATCH_TEST(a_writer_can_fail_at_every_step),
        SCRATCH_TEST(a_recovery_can_fail_at_every_step),
        SCRATCH_TEST(wrong_arguments_give_a_status),
        SCRATCH_TEST(the_systems_own_code_reaches_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
