/* Keeping the list of bulk in order, and naming its pieces. */
#include "index/bulk.h"

#include "schema/fields.h"

bool ons_note_bulk(ons_index *index, uint64_t bytes, uint32_t frame, uint32_t number)
{
    size_t at = index->bulk_count;
    if (at == ONS_MOST_BULK && bytes <= index->bulk[--at].bytes)
        return false;
    index->bulk_count = at + 1;
    for (; at && index->bulk[at - 1].bytes < bytes; at--)
        index->bulk[at] = index->bulk[at - 1];
    index->bulk[at] = (ons_bulk){.bytes = bytes, .frame = frame, .number = number};
    return true;
}

static const char *field_name(uint8_t kind, uint32_t number)
{
    static const struct {
        uint8_t doc, metadata;
    } fields[ONS_TENSOR] = {
        [ONS_MODEL] = {ONS_MODEL_DOC, ONS_MODEL_METADATA},
        [ONS_FUNCTION] = {ONS_FUNCTION_DOC, ONS_FUNCTION_METADATA},
        [ONS_GRAPH] = {ONS_GRAPH_DOC, ONS_GRAPH_METADATA},
        [ONS_NODE] = {ONS_NODE_DOC, ONS_NODE_METADATA},
    };
    if (kind == ONS_TENSOR)
        return "a tensor's name and notes";
    return number == fields[kind].doc        ? "doc_string"
           : number == fields[kind].metadata ? "metadata_props"
                                             : "another field";
}

onnxsize_bulk ons_index_bulk(const ons_index *index, size_t number)
{
    const ons_bulk *bulk = &index->bulk[number];
    const ons_frame *frame = &index->frames.items[bulk->frame];
    const ons_holders holders = ons_frame_holders(index, bulk->frame);
    const char *name = frame->kind == ONS_ATTRIBUTE
                           ? ons_label_text(holders.attribute, ONS_NAME).data
                           : field_name(frame->kind, bulk->number);
    while (frame->kind > ONS_GRAPH && frame != index->frames.items)
        frame = &index->frames.items[frame->parent];
    const bool scoped = frame->kind == ONS_GRAPH || frame->kind == ONS_FUNCTION;
    return (onnxsize_bulk){.bytes = bulk->bytes,
                           .path = index->scopes.items[scoped ? frame->item : 0].path,
                           .node = ons_node_name(holders.node).data,
                           .op_type = ons_label_text(holders.node, ONS_OP_TYPE).data,
                           .name = name};
}
