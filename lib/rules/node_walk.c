/* The walk that tracing operands and finding first uses share. */
#include "rules/node_walk.h"

void ons_node_walk_init(ons_node_walk *walk, const ons_index *index, onnxsize_error *error)
{
    walk->index = index;
    walk->error = error;
    walk->cursor = ons_index_cursor(index);
}

static bool advance(ons_node_walk *walk, ons_iterator *it)
{
    if (walk->status != ONNXSIZE_OK)
        return false;
    const bool moved = ons_next(it);
    walk->status = it->status;
    return moved;
}

/* Turns to the next function or piece of a graph. False if there is none. */
static bool next_frame(ons_node_walk *walk)
{
    const ons_index *index = walk->index;
    size_t next = walk->frame ? (size_t)(walk->frame - index->frames.items) + 1 : 0;
    for (; next < index->frames.count && walk->status == ONNXSIZE_OK; next++) {
        const ons_frame *frame = &index->frames.items[next];
        if (frame->kind != ONS_GRAPH && frame->kind != ONS_FUNCTION)
            continue;
        walk->frame = frame;
        walk->scope = frame->item;
        walk->outer = ons_frame_iterator(index, (uint32_t)next, &walk->cursor, walk->error);
        /* Nothing after the main graph's last node matters, and most of a model lies there. */
        if (walk->scope == index->graph)
            walk->outer.end = ons_min(walk->outer.end, index->nodes_end);
        return true;
    }
    return false;
}

bool ons_node_walk_next(ons_node_walk *walk)
{
    while (!advance(walk, &walk->outer))
        if (!next_frame(walk))
            return false;
    walk->at_node = ons_rule_message(walk->outer.rule) == ONS_NODE;
    if (walk->at_node)
        walk->node = ons_enter(&walk->outer);
    return true;
}

void ons_node_walk_find_fields(ons_node_walk *walk)
{
    for (size_t number = 0; number < ONS_LENGTH(walk->fields); number++)
        walk->fields[number].value = 0;
    bool has_output = false;
    for (ons_iterator node = ons_enter(&walk->outer); advance(walk, &node);) {
        const uint8_t number = node.number;
        if (number < ONS_LENGTH(walk->fields) && !(number == ONS_NODE_OUTPUT && has_output))
            walk->fields[number] = node.field;
        has_output |= number == ONS_NODE_OUTPUT;
    }
}

bool ons_node_walk_next_in_node(ons_node_walk *walk)
{
    return advance(walk, &walk->node);
}

const ons_field *ons_node_walk_inner(ons_node_walk *walk, const ons_iterator *it, uint8_t number)
{
    walk->inner.value = 0;
    for (ons_iterator inner = ons_enter(it); advance(walk, &inner);)
        if (inner.number == number)
            walk->inner = inner.field;
    return &walk->inner;
}

void ons_node_walk_read(ons_node_walk *walk, const ons_field *field, char *out, size_t size)
{
    if (size && walk->status == ONNXSIZE_OK)
        walk->status = ons_cursor_read(&walk->cursor, field->offset, out, size, walk->error);
}

ons_text ons_node_walk_text(ons_node_walk *walk, const ons_field *field)
{
    const size_t size = ons_clamp(field->value, SIZE_MAX);
    ons_view view = {NULL, 0};
    if (size && walk->status == ONNXSIZE_OK)
        walk->status = ons_cursor_view(&walk->cursor, field->offset, size, 0, &view, walk->error);
    return (ons_text){(const char *)view.data, walk->status == ONNXSIZE_OK ? size : 0};
}
