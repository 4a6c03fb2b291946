/* What the tests of onnxsize_model_map share. */
#ifndef TESTS_LOADING_MAPPING_H
#define TESTS_LOADING_MAPPING_H

#include "../harness.h"

static inline onnxsize_status try_map(const onnxsize_model *model, uint64_t index, uint64_t align)
{
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    return onnxsize_model_map(model, index, align, &mapping, &rig.error);
}

/* Maps a tensor, which must have these bytes and this alignment, and be a copy or not. */
static inline const uint8_t *mapped(const onnxsize_model *model, uint64_t index, uint64_t align,
                                    const message *expected, bool copied)
{
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    OK(onnxsize_model_map(model, index, align, &mapping, &rig.error));
    assert_int_equal(mapping.size, expected->size);
    assert_non_null(mapping.data);
    assert_int_equal((uintptr_t)mapping.data % (align ? align : 1), 0);
    if (expected->size)
        assert_memory_equal(mapping.data, expected->data, expected->size);
    assert_int_equal(mapping.copied, copied);
    return mapping.data;
}

#endif
