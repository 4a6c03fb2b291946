/* A temporary working directory for each test, and small models to put in it. */
#ifndef TESTS_FILES_SCRATCH_H
#define TESTS_FILES_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "onnxsize.h"

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
#define MIB ((size_t)1 << 20)

enum { SMALL_WEIGHT = 2000 };

extern onnxsize_error error;

#define SUCCEEDS(call)                                                                             \
    do {                                                                                           \
        if ((call) != ONNXSIZE_OK)                                                                 \
            fail_msg("%s", error.message);                                                         \
    } while (0)

int enter_scratch(void **state);

/* Fails if the test left a descriptor open. */
int leave_scratch(void **state);

/* A hash of every name and every byte in the working directory, and the number of names. */
uint64_t scratch_hash(void);
size_t scratch_count(void);

/* Bytes that differ with the seed and do not repeat. Free them. */
uint8_t *make_weights(size_t size, unsigned seed);
void write_file(const char *path, const void *bytes, size_t size);
void assert_file_holds(const char *path, const void *bytes, size_t size);

/* A model whose only tensor, "w", is `size` bytes of the payload. */
onnxsize_model *model_of(onnxsize_payload payload, size_t size);

/* Plan options that put every tensor in `location`. */
onnxsize_plan_options external_to(const char *location);
onnxsize_write_options unsynced(void);

/* Saves SMALL_WEIGHT bytes made from `seed` as `path`, with its data in `location`. */
void save_small(const char *path, const char *location, unsigned seed);

#endif
