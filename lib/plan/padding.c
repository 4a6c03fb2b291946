/* A field of padding takes two bytes, or three if its varint is longer than it need be. Together
 * they make every size but 1. */
#include "plan/padding.h"

#include "model/measure.h"

enum { SHORT_FIELD = 2, LONG_FIELD = 3, LARGEST_ONE_BYTE_TYPE = 0x7f };

/* The data may need to shift by up to `align` - 1 bytes. No field has just 1 byte, so a shift of 1
 * becomes `align` + 1. The rest goes after the data, and is always a whole field or more. */
static uint64_t padding_size(uint64_t align)
{
    return align + 1 + SHORT_FIELD;
}

bool ons_can_pad(const ons_tensor *tensor)
{
    const bool raw = tensor->storage == ONNXSIZE_STORAGE_RAW || tensor->flags & ONS_VERBATIM ||
                     ons_inline_size(tensor) != ONS_UNTOUCHED;
    return raw && !(tensor->flags & ONS_SPLIT) && tensor->type > ONNXSIZE_TYPE_UNDEFINED &&
           tensor->type <= LARGEST_ONE_BYTE_TYPE;
}

onnxsize_status ons_size_with_padding(const ons_request *request, const ons_tensor *tensor,
                                      ons_cursor *cursor, uint64_t *size)
{
    const ons_index *index = &request->model->index;
    const bool untouched = *size == ONS_UNTOUCHED;
    if (untouched)
        *size = index->frames.items[tensor->frame].size;
    *size += padding_size(request->options.align);
    if (!untouched || !(tensor->flags & ONS_PADDED))
        return ONNXSIZE_OK;
    ons_last_type last = {0};
    ons_iterator it = ons_frame_iterator(index, tensor->frame, cursor, request->error);
    while (ons_next(&it))
        if (ons_repeats_type(&last, &it.field))
            *size -= it.field.end - it.field.start;
    return it.status;
}

ons_padding ons_padding_at(uint64_t offset, uint64_t align)
{
    uint64_t before = ons_round_up(offset, align) - offset;
    if (before == 1)
        before += align;
    return (ons_padding){before, padding_size(align) - before};
}

void ons_encode_padding(ons_encoder *encoder, int32_t type, size_t size)
{
    const uint8_t tag = ONS_TENSOR_TYPE << 3 | ONS_VARINT;
    if (size % 2) {
        ons_encode_raw(encoder, (const uint8_t[]){tag, (uint8_t)(type | 0x80), 0}, LONG_FIELD);
        size -= LONG_FIELD;
    }
    for (; size; size -= SHORT_FIELD)
        ons_encode_raw(encoder, (const uint8_t[]){tag, (uint8_t)type}, SHORT_FIELD);
}
