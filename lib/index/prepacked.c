/* A key's value is "name|offset;length;checksum|...". ONNX Runtime passes over empty parts, and
 * ignores an item that does not have three. */
#include "index/prepacked.h"

#include "schema/iterator.h"

/* Takes the first part that is not empty off the front of `*text`. It is empty if none is left. */
static ons_text take_part(ons_text *text, char separator)
{
    ons_text part = {text->data, 0};
    for (; text->size && (*text->data != separator || !part.size); text->data++, text->size--) {
        part.data += *text->data == separator;
        part.size += *text->data != separator;
    }
    return part;
}

static onnxsize_status list_ranges(ons_scan *scan, ons_tensor *tensor, ons_text list)
{
    ons_file *file = &scan->index->files.items[tensor->file];
    for (take_part(&list, '|'); list.size;) {
        ons_text item = take_part(&list, '|');
        const uint64_t offset = ons_parse_decimal(take_part(&item, ';'));
        const uint64_t length = ons_parse_decimal(take_part(&item, ';'));
        if (!take_part(&item, ';').size || take_part(&item, ';').size)
            continue;
        if ((offset | length) >= ONS_MAX_BYTES || !length) {
            tensor->flags |= ONS_FAULTY_KEYS;
            continue;
        }
        file->bytes = ons_max(file->bytes, offset + length);
        ONS_TRY(ons_scan_add_range(scan, offset, offset + length, tensor->file));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status list_keys(ons_scan *scan, ons_tensor *tensor)
{
    ons_iterator it = ons_frame_iterator(scan->index, tensor->frame, scan->cursor, scan->error);
    while (ons_next(&it)) {
        if (it.number != ONS_TENSOR_EXTERNAL)
            continue;
        ons_field value;
        ons_text text;
        ONS_TRY(ons_scan_key(scan, &it, &text, &value));
        if (!ons_text_is(text, ONS_PREPACKED_KEY))
            continue;
        tensor->flags |= value.number ? 0 : ONS_FAULTY_KEYS;
        ONS_TRY(ons_scan_text(scan, &value, UINT64_MAX, &text));
        ONS_TRY(list_ranges(scan, tensor, text));
    }
    return it.status;
}

onnxsize_status ons_list_prepacked(ons_scan *scan)
{
    const ons_index *index = scan->index;
    for (size_t i = 0; index->files.count && i < index->tensors.count; i++) {
        ons_tensor *tensor = &index->tensors.items[i];
        if (tensor->flags & ONS_PREPACKED && tensor->storage == ONNXSIZE_STORAGE_EXTERNAL)
            ONS_TRY(list_keys(scan, tensor));
    }
    return ONNXSIZE_OK;
}
