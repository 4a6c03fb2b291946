/* Sorting and merging the ranges that references name. */
#include "index/ranges.h"

#include <stdlib.h>

static int by_file_and_start(const void *first, const void *second)
{
    const ons_file_range *a = first;
    const ons_file_range *b = second;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

onnxsize_status ons_index_ranges(const ons_index *index, ons_file_ranges *ranges,
                                 onnxsize_error *error)
{
    for (size_t i = 0; i < index->tensors.count; i++) {
        const ons_tensor *tensor = &index->tensors.items[i];
        if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL || !tensor->bytes)
            continue;
        ons_file_range *range = ONS_PUSH(index->heap, *ranges);
        if (!range)
            return ONS_NO_MEMORY(error);
        *range = (ons_file_range){tensor->offset, tensor->offset + tensor->bytes, tensor->file};
    }
    if (!ONS_RESERVE(index->heap, *ranges, index->other_ranges.count))
        return ONS_NO_MEMORY(error);
    for (size_t i = 0; i < index->other_ranges.count; i++)
        ranges->items[ranges->count++] = index->other_ranges.items[i];
    if (!ranges->count)
        return ONNXSIZE_OK;
    qsort(ranges->items, ranges->count, sizeof *ranges->items, by_file_and_start);
    ons_file_range *last = ranges->items;
    for (size_t i = 1; i < ranges->count; i++) {
        const ons_file_range next = ranges->items[i];
        if (next.file == last->file && next.start <= last->end)
            last->end = ons_max(last->end, next.end);
        else
            *++last = next;
    }
    ranges->count = (size_t)(last - ranges->items) + 1;
    return ONNXSIZE_OK;
}
