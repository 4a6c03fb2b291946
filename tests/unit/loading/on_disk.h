/* Small models in a scratch folder, opened with the rig's counted allocator. */
#ifndef TESTS_LOADING_ON_DISK_H
#define TESTS_LOADING_ON_DISK_H

#include <fcntl.h>
#include <utime.h>

#include "../files/scratch.h"
#include "mapping.h"

#define ON_DISK(name) cmocka_unit_test_setup_teardown(name, set_up_disk, tear_down_disk)

/* A uint8 tensor of `size` bytes at `offset` of a file. All three are string literals. */
#define REFERENCE(name, size, file, offset)                                                        \
    "initializer{ dims:" size " data_type:2 name'" name                                            \
    "' external_data{ key'location' value'" file "' } external_data{ key'offset' value'" offset    \
    "' } data_location:1 } "

static inline int set_up_disk(void **state)
{
    const int failed = enter_scratch(state) || rig_set_up(state);
    rig.open.resolve = NULL;
    return failed;
}

static inline int tear_down_disk(void **state)
{
    return rig_tear_down(state) | leave_scratch(state);
}

/* Writes a file with an old time, so that writing it again shows on the coarsest of clocks. */
static inline void put(const char *path, const message *bytes)
{
    write_file(path, bytes->data, bytes->size);
    assert_int_equal(utime(path, &(struct utimbuf){1, 1}), 0);
}

static inline onnxsize_model *open_path(const char *path)
{
    onnxsize_model *model = NULL;
    OK(onnxsize_model_open_file(path, &rig.open, &model, &rig.error));
    return model;
}

static inline int open_descriptors(void)
{
    int count = 0;
    for (int file = 0; file < 256; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

#endif
