/* ONNX Runtime's EPContext node stands for compiled code. If its embed_mode is 0, its
 * ep_cache_context is the path of that code, relative to the model. */
#include "index/side_files.h"

#include "index/location.h"
#include "schema/iterator.h"

#define PATH_ATTRIBUTE "ep_cache_context"

static onnxsize_status add_side_file(ons_scan *scan, ons_text location, uint32_t *file)
{
    ONS_TRY(ons_scan_list_file(scan, location, ONNXSIZE_FILE_SIDE, file));
    return ons_scan_add_range(scan, 0, UINT64_MAX, *file);
}

/* OpenVINO keeps a graph in NAME.xml and its weights in NAME.bin. The node names only the first. */
static onnxsize_status list_openvino_weights(ons_scan *scan, uint32_t graph_file)
{
    const ons_file *graph = &scan->index->files.items[graph_file];
    const ons_text name = ons_text_of(graph->spelled);
    const ons_text ending = ons_text_of(".xml");
    if (graph->form & ONS_LOCATION_INVALID || name.size < ending.size ||
        !ons_begins_alike(name.data + name.size - ending.size, ending))
        return ONNXSIZE_OK;
    char *weights = ons_arena_copy(scan->index->heap, &scan->index->arena, name.data, name.size);
    if (!weights)
        return ONS_NO_MEMORY(scan->error);
    memcpy(weights + name.size - ending.size, ".bin", sizeof ".bin");
    uint32_t file = 0;
    return add_side_file(scan, (ons_text){weights, name.size}, &file);
}

static onnxsize_status list_side_file(ons_scan *scan, uint32_t frame)
{
    bool embedded = true;
    ons_field path = {0};
    ons_text text;
    ons_iterator it = ons_frame_iterator(scan->index, frame, scan->cursor, scan->error);
    while (ons_next(&it)) {
        if (it.number != ONS_NODE_ATTRIBUTE)
            continue;
        ons_field parts[ONS_ATTRIBUTE_STRING + 1];
        ONS_TRY(ons_last_fields(&it, parts, ONS_LENGTH(parts)));
        ONS_TRY(ons_scan_text(scan, &parts[ONS_ATTRIBUTE_NAME], sizeof PATH_ATTRIBUTE, &text));
        if (ons_text_is(text, "embed_mode"))
            embedded = parts[ONS_ATTRIBUTE_INT].value;
        else if (ons_text_is(text, PATH_ATTRIBUTE))
            path = parts[ONS_ATTRIBUTE_STRING];
    }
    if (it.status != ONNXSIZE_OK || embedded || !path.value)
        return it.status;

    /* A path past max_location does not stop the opening. It is cut, and marked as invalid. */
    uint32_t file = 0;
    ONS_TRY(ons_scan_text(scan, &path, scan->index->options.max_location, &text));
    ONS_TRY(add_side_file(scan, text, &file));
    scan->index->files.items[file].form |= text.size < path.value ? ONS_LOCATION_INVALID : 0;
    return list_openvino_weights(scan, file);
}

onnxsize_status ons_list_side_files(ons_scan *scan)
{
    const ons_index *index = scan->index;
    for (uint32_t i = 0; index->labels.count > 1 && i < index->frames.count; i++) {
        if (index->frames.items[i].kind != ONS_NODE)
            continue;
        const ons_label *node = &index->labels.items[index->frames.items[i].item];
        if (ONS_TEXT_IS(ons_label_text(node, ONS_OP_TYPE), ONS_CONTEXT_OP) &&
            ons_text_is(ons_label_text(node, ONS_DOMAIN), "com.microsoft"))
            ONS_TRY(list_side_file(scan, i));
    }
    return ONNXSIZE_OK;
}
