/* The scratch folder and its models. */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE

#include "scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WALK_DEPTH = 8, DESCRIPTORS_SEARCHED = 64, LONGEST_PATH = 4096 };

onnxsize_error error;

static char folder[LONGEST_PATH];
static int descriptors;
static uint64_t hash;
static size_t count;

static int count_descriptors(void)
{
    int open = 0;
    for (int file = 0; file < DESCRIPTORS_SEARCHED; file++)
        open += fcntl(file, F_GETFD) >= 0;
    return open;
}

int enter_scratch(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/onnxsize-XXXXXX", temporary ? temporary : "/tmp");
    descriptors = count_descriptors();
    return !mkdtemp(folder) || chdir(folder) ? -1 : 0;
}

static int remove_entry(const char *path, const struct stat *found, int kind, struct FTW *walk)
{
    (void)found;
    (void)kind;
    (void)walk;
    return remove(path);
}

int leave_scratch(void **state)
{
    (void)state;
    if (chdir("..") || nftw(folder, remove_entry, WALK_DEPTH, FTW_DEPTH | FTW_PHYS))
        return -1;
    return count_descriptors() == descriptors ? 0 : -1;
}

static uint64_t mix(uint64_t value, int byte)
{
    return (value ^ (uint8_t)byte) * UINT64_C(0x100000001b3); /* FNV-1a */
}

static int hash_entry(const char *path, const struct stat *found, int kind, struct FTW *walk)
{
    (void)found;
    uint64_t value = 1;
    for (const char *next = path; *next; next++)
        value = mix(value, *next);
    FILE *file = kind == FTW_F ? fopen(path, "rb") : NULL;
    for (int byte = 0; file && (byte = getc(file)) != EOF;)
        value = mix(value, byte);
    hash += value;
    count += walk->level > 0;
    return file ? fclose(file) : 0;
}

uint64_t scratch_hash(void)
{
    hash = count = 0;
    assert_int_equal(nftw(folder, hash_entry, WALK_DEPTH, FTW_PHYS), 0);
    return hash;
}

size_t scratch_count(void)
{
    (void)scratch_hash();
    return count;
}

uint8_t *make_weights(size_t size, unsigned seed)
{
    uint8_t *bytes = malloc(size + sizeof(uint64_t));
    assert_non_null(bytes);
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        const uint64_t word = (at + seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
        memcpy(bytes + at, &word, sizeof word);
    }
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void assert_file_holds(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "rb");
    char *found = malloc(size + 1);
    const bool same =
        file && found && fread(found, 1, size + 1, file) == size && !memcmp(found, bytes, size);
    free(found);
    assert_true(file && !fclose(file));
    assert_true(same);
}

onnxsize_model *model_of(onnxsize_payload payload, size_t size)
{
    /* ir_version: 8, graph { name: "g" }, opset_import { version: 17 } */
    static const uint8_t empty[] = {0x08, 8, 0x3a, 3, 0x12, 1, 'g', 0x42, 2, 0x10, 17};
    const int64_t elements = (int64_t)size;
    payload.struct_size = sizeof payload;
    payload.type = ONNXSIZE_TYPE_UINT8;
    payload.rank = 1;
    payload.dims = &elements;
    onnxsize_model *model = NULL;
    SUCCEEDS(onnxsize_model_open_memory(empty, sizeof empty, NULL, &model, &error));
    SUCCEEDS(onnxsize_model_add(model, "w", &payload, &error));
    return model;
}

onnxsize_plan_options external_to(const char *location)
{
    onnxsize_plan_options options;
    onnxsize_plan_options_init(&options, sizeof options);
    options.external = ONNXSIZE_EXTERNAL_ALWAYS;
    options.location = location;
    return options;
}

onnxsize_write_options unsynced(void)
{
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.sync = ONNXSIZE_SYNC_NEVER;
    return options;
}

void save_small(const char *path, const char *location, unsigned seed)
{
    uint8_t *weights = make_weights(SMALL_WEIGHT, seed);
    onnxsize_model *model = model_of((onnxsize_payload){.data = weights}, SMALL_WEIGHT);
    const onnxsize_plan_options placement = external_to(location);
    const onnxsize_write_options writing = unsynced();
    SUCCEEDS(onnxsize_model_save(model, path, &placement, &writing, NULL, &error));
    onnxsize_model_free(model);
    free(weights);
}
