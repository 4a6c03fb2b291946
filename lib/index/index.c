/* The steps of opening, in order. */
#include "index/index.h"

#include "index/describe.h"
#include "index/prepacked.h"
#include "index/side_files.h"
#include "index/walk.h"
#include "wire/signatures.h"

onnxsize_status ons_index_open_sizes(ons_index *index, const onnxsize_allocator *heap,
                                     const onnxsize_source *source,
                                     const onnxsize_open_options *options, onnxsize_error *error)
{
    index->heap = heap;
    index->source = *source;
    index->options = *options;
    onnxsize_status status = ons_index_walk(index, error);
    const bool lacks_graph = index->options.root == ONNXSIZE_ROOT_MODEL && !index->graph;
    if (status == ONNXSIZE_OK && (lacks_graph || !index->source.size))
        status = ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT,
                          "not an ONNX model: there is no graph up to offset %s, where it ends; "
                          "was it cut short, or is its root a graph or a tensor?",
                          ONS_COUNT(index->source.size));
    if (status == ONNXSIZE_OK)
        return ons_describe_tensors(index, error);
    if (status == ONNXSIZE_ERROR_FORMAT || status == ONNXSIZE_ERROR_TRUNCATED) {
        ons_signature found;
        ONS_TRY(ons_signature_of(&index->source, &found, error));
        if (found.what)
            status = ONS_FAIL(error, ONNXSIZE_ERROR_FORMAT, "no binary ONNX at offset 0: it is %s",
                              found.what);
    }
    if (index->source.name && status != ONNXSIZE_ERROR_IO)
        ons_error_prefix(error, "%s: ", index->source.name);
    return status;
}

static onnxsize_status describe_rest(ons_index *index, onnxsize_error *error)
{
    ONS_TRY(ons_describe_scopes(index, error));
    ons_cursor cursor = ons_index_cursor(index);
    ons_scan scan;
    ons_scan_init(&scan, index, &cursor, error);
    onnxsize_status status = ons_list_prepacked(&scan);
    if (status == ONNXSIZE_OK)
        status = ons_list_side_files(&scan);
    ons_scan_free(&scan);
    ons_cursor_free(&cursor);
    return status;
}

onnxsize_status ons_index_open(ons_index *index, const onnxsize_allocator *heap,
                               const onnxsize_source *source, const onnxsize_open_options *options,
                               onnxsize_error *error)
{
    /* Opening makes a small read for each large tensor, so a file is checked only at the end. */
    const onnxsize_source unchecked = ons_source_unchecked(source);
    onnxsize_status status = ons_index_open_sizes(index, heap, &unchecked, options, error);
    if (status == ONNXSIZE_OK)
        status = describe_rest(index, error);
    index->source = *source;
    ONS_TRY(ons_source_check(source, error));
    return status;
}

void ons_index_free(ons_index *index)
{
    const onnxsize_allocator *heap = index->heap;
    ons_arena_free(heap, &index->arena);
    ons_free(heap, index->frames.items);
    ons_free(heap, index->labels.items);
    ons_free(heap, index->scopes.items);
    ons_free(heap, index->tensors.items);
    ons_free(heap, index->files.items);
    ons_free(heap, index->other_ranges.items);
    ons_map_free(heap, &index->inputs);
}
