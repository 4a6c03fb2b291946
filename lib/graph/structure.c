/* Uses a source where it lies, or copies it without the content of its tensors and corrects the
 * lengths around them. */
#include "graph/structure.h"

/* A run this long is read straight into the copy, and not through the cursor's window. */
#define LONG_RUN (64 * ONS_KIB)

/* A file whose structure is this large is mapped. A copy of a smaller one costs next to nothing,
 * and does not depend on the file staying as it is. */
#define LARGE_STRUCTURE (4 * ONS_MIB)

typedef struct copier {
    ons_cursor cursor;
    uint64_t consumed; /* bytes of the source that are copied or dropped */
    uint8_t *out;
} copier;

static onnxsize_status copy_until(copier *c, uint64_t end, onnxsize_error *error)
{
    const size_t size = (size_t)(end - c->consumed);
    ONS_TRY(size < LONG_RUN ? ons_cursor_read(&c->cursor, c->consumed, c->out, size, error)
                            : ons_source_read(&c->cursor.source, c->consumed, c->out, size, error));
    c->consumed = end;
    c->out += size;
    return ONNXSIZE_OK;
}

/* A length only shrinks, so it is padded to the width that it had, and nothing else moves. */
static void write_length(uint8_t *out, size_t width, uint64_t length)
{
    for (size_t i = 0; i < width; i++, length >>= 7)
        out[i] = (uint8_t)((length & 0x7f) | (i + 1 < width ? 0x80 : 0));
}

/* Sets each frame's size to what it is with empty tensors. */
static void shrink_frames(const ons_index *index, uint64_t *sizes)
{
    const ons_frame *frames = index->frames.items;
    for (size_t i = 0; i < index->frames.count; i++)
        sizes[i] = frames[i].kind == ONS_TENSOR ? 0 : frames[i].size;
    for (size_t i = index->frames.count - 1; i > 0; i--)
        sizes[frames[i].parent] -= frames[i].size - sizes[i];
}

static onnxsize_status copy_frames(ons_structure *structure, const ons_index *index,
                                   const uint64_t *sizes, copier *c, onnxsize_error *error)
{
    structure->bytes = c->out = structure->copy = ons_allocate(index->heap, sizes[0], 1);
    if (!structure->copy)
        return ONS_NO_MEMORY(error);
    structure->size = (size_t)sizes[0];
    for (size_t i = 0; i < index->frames.count; i++) {
        const ons_frame *frame = &index->frames.items[i];
        if (frame->kind != ONS_TENSOR && sizes[i] == frame->size)
            continue;
        ONS_TRY(copy_until(c, frame->offset, error));
        write_length(c->out - frame->prefix, frame->prefix, sizes[i]);
        if (frame->kind == ONS_TENSOR) {
            structure->tensors[frame->item] = (uint64_t)(c->out - structure->copy);
            c->consumed += frame->size;
        }
    }
    return copy_until(c, index->source.size, error);
}

static onnxsize_status copy_source(ons_structure *structure, const ons_index *index,
                                   onnxsize_error *error)
{
    uint64_t *sizes = ons_allocate(index->heap, index->frames.count, sizeof *sizes);
    if (!sizes)
        return ONS_NO_MEMORY(error);
    shrink_frames(index, sizes);
    const onnxsize_source unchecked = ons_source_unchecked(&index->source);
    copier c = {.cursor = ons_index_cursor(index)};
    ons_cursor_attach(&c.cursor, &unchecked);
    const onnxsize_status status = copy_frames(structure, index, sizes, &c, error);
    ons_cursor_free(&c.cursor);
    ons_free(index->heap, sizes);
    ONS_TRY(ons_source_check(&index->source, error));
    return status;
}

onnxsize_status ons_structure_read(ons_structure *structure, const ons_index *index,
                                   onnxsize_error *error)
{
    structure->tensor_count = index->tensors.count;
    structure->tensors = ons_allocate(index->heap, index->tensors.count, sizeof(uint64_t));
    if (!structure->tensors)
        return ONS_NO_MEMORY(error);
    uint64_t outside_tensors = index->source.size;
    for (size_t i = 0; i < index->tensors.count; i++) {
        const ons_frame *frame = &index->frames.items[index->tensors.items[i].frame];
        structure->tensors[i] = frame->offset;
        outside_tensors -= frame->size;
    }
    structure->bytes = index->source.data;
    const ons_open_file *file = ons_source_file(&index->source);
    if (file && outside_tensors >= LARGE_STRUCTURE) {
        ONS_TRY(ons_source_check(&index->source, error));
        structure->mapped = file->calls->map(file, index->heap);
        if (!structure->mapped)
            return ONS_NO_MEMORY(error);
        structure->bytes = structure->mapped->data;
    }
    if (!structure->bytes)
        return copy_source(structure, index, error);
    structure->size = (size_t)index->source.size;
    return ONNXSIZE_OK;
}

void ons_structure_free(ons_structure *structure, const onnxsize_allocator *heap)
{
    if (structure->mapped)
        structure->mapped->calls->unmap(structure->mapped, heap);
    ons_free(heap, structure->copy);
    ons_free(heap, structure->tensors);
}

uint64_t ons_structure_tensor_at(const ons_structure *structure, uint64_t offset, size_t guess)
{
    if (guess < structure->tensor_count && structure->tensors[guess] == offset)
        return guess;
    for (size_t low = 0, high = structure->tensor_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (structure->tensors[middle] == offset)
            return middle;
        if (structure->tensors[middle] < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return ONNXSIZE_NONE;
}
