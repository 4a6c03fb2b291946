/* What the fuzz targets share.
 *
 * An input is a list of steps, then END_OF_STEPS, then a body. A step is a byte that picks one of
 * the target's words, and a 16-bit number. In cases/ it reads `word=number ... | body`, with the
 * body in the notation of tests/unit/message.h. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "doubles.h"

enum { STEP_SIZE = 3, END_OF_STEPS = 0xff };

/* Each target defines these. */
extern const char *const fuzz_words[];
extern const size_t fuzz_word_count;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct step {
    size_t word;
    unsigned number;
} step;

size_t step_count(const uint8_t *data, size_t size);
step step_at(const uint8_t *data, size_t index);
size_t body_start(const uint8_t *data, size_t size);

/* A copy of the body in a block of exactly its size, so that any overrun is seen. */
message body_of(const uint8_t *data, size_t size);

/* For targets whose steps are settings: the last number given to each word. */
void read_settings(const uint8_t *data, size_t size, unsigned *settings);

/* Passes the status on, having checked that a failure filled in `error` properly. */
onnxsize_status explained(onnxsize_status status, const onnxsize_error *error);

/* Larger tensors and outputs are sampled or left alone, to keep each run short. */
enum { MOST_BYTES = 1 << 17 };

/* Sums up the names, types, shapes and bytes of a model's tensors, whatever their order. */
uint64_t digest_tensors(const onnxsize_model *model);

bool same_bytes(const message *a, const message *b);

#endif
