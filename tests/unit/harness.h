/* The setting of each test of the public API: fresh options that use a counted allocator and a
 * folder in memory, and short ways to make and inspect things. What these functions return is freed
 * after the test, which fails if the library then holds any memory or any file. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "doubles.h"

typedef struct test_rig {
    heap heap;
    onnxsize_allocator allocator;
    folder files;
    onnxsize_open_options open;
    onnxsize_plan_options plan;
    onnxsize_write_options write;
    onnxsize_error error;
} test_rig;

extern test_rig rig;

int rig_set_up(void **state);
int rig_tear_down(void **state);

/* Defines a test, and lists one. */
#define TEST(name)                                                                                 \
    static void name##_body(void);                                                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        name##_body();                                                                             \
    }                                                                                              \
    static void name##_body(void)
#define RUN(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* For calls that were given `&rig.error`. A failure must come with a message fit to show. */
#define OK(call) expect_status(ONNXSIZE_OK, call, __FILE__, __LINE__)
#define FAILS(status, call) expect_status(ONNXSIZE_ERROR_##status, call, __FILE__, __LINE__)
#define SAYS(words) expect_words(rig.error.message, words, __FILE__, __LINE__)
#define CONTAINS(text, words) expect_words(text, words, __FILE__, __LINE__)
#define SAME_BYTES(...) expect_bytes(__VA_ARGS__, __FILE__, __LINE__)

void expect_status(onnxsize_status expected, onnxsize_status actual, const char *file, int line);
void expect_words(const char *text, const char *words, const char *file, int line);
void expect_bytes(const message *actual, const message *expected, const char *file, int line);

/* Formats text as printf does, and writes the message that it describes. */
message *wire(const char *format, ...);
void wire_append(message *out, const char *format, ...);

/* Adds a file with these bytes to `rig.files`. */
void add_file(const char *name, const message *bytes);

/* Opens with `rig.open`: from memory, or through a callback. Plans with `rig.plan`. */
onnxsize_status try_open(const message *bytes, onnxsize_model **model);
onnxsize_status try_open_feed(feed *from, onnxsize_model **model);
onnxsize_status try_plan(const onnxsize_model *model, onnxsize_plan **plan);
onnxsize_model *opened(const message *bytes);
onnxsize_model *opened_feed(feed *from);
onnxsize_plan *planned(const onnxsize_model *model);
onnxsize_reader *output_reader(const onnxsize_plan *plan, uint64_t output);
onnxsize_reader *tensor_reader(const onnxsize_model *model, uint64_t index);

onnxsize_sizes sizes_of(const onnxsize_model *model);
onnxsize_tensor tensor_at(const onnxsize_model *model, uint64_t index);
onnxsize_placement placement_at(const onnxsize_plan *plan, uint64_t index);
onnxsize_file output_at(const onnxsize_plan *plan, uint64_t output);

/* Sinks and what reaches them. `written` uses `rig.write`, and requires the planned size. */
capture *new_capture(void);
message *written(const onnxsize_plan *plan, uint64_t output);
message *pulled(onnxsize_reader *reader, uint64_t offset, size_t size);
message *tensor_bytes(const onnxsize_model *model, uint64_t index);

/* A report callback that adds lines such as "error: ...\n" to the message that is its `user`. */
int32_t note_report(void *user, int32_t severity, const char *text);
const char *as_text(message *notes);

/* Plain bytes in memory, as a payload. */
onnxsize_payload payload_of(const message *bytes);

#endif
