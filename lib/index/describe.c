/* Names what the walk found: each scope's path, and each tensor's kind and name. This
 * waits until the walk is over, since a name may come after what it names. */
#include "index/describe.h"

#include "schema/fields.h"

/* A path is cut to this many bytes, so that deep nesting costs no quadratic memory. */
enum { LONGEST_PATH = 384, LONGEST_NAME = 120 };

/* Writes "first.second", or the second alone if the first is empty, and returns the end. */
static char *join_names(char *out, ons_text first, ons_text second)
{
    if (first.size) {
        out += ons_escape(first, out, LONGEST_NAME);
        *out++ = '.';
    }
    return out + ons_escape(second, out, LONGEST_NAME);
}

static const char *make_path(ons_index *index, const ons_scope *scope)
{
    const ons_frame *frame = &index->frames.items[scope->frame];
    const uint8_t parent = index->frames.items[frame->parent].kind;
    char path[LONGEST_PATH + 2 * LONGEST_NAME + sizeof ".../"];
    char *end = NULL;
    if (frame->kind == ONS_FUNCTION) {
        const ons_label *label = &index->labels.items[scope->label];
        memcpy(path, "function:", sizeof "function:");
        end = join_names(path + strlen(path), ons_label_text(label, ONS_DOMAIN),
                         ons_label_text(label, ONS_NAME));
    } else if (parent == ONS_TRAINING) {
        return frame->number == ONS_TRAINING_ALGORITHM ? "training:algorithm"
                                                       : "training:initialization";
    } else if (parent != ONS_ATTRIBUTE) {
        return "graph";
    } else {
        const ons_holders holders = ons_frame_holders(index, frame->parent);
        const char *outer = index->scopes.items[scope->outer].path;
        const size_t length = strlen(outer);
        memcpy(path, outer, length + 1);
        path[length] = '/';
        end = join_names(path + length + 1, ons_node_name(holders.node),
                         ons_label_text(holders.attribute, ONS_NAME));
    }
    char *start = path;
    if (end - path > LONGEST_PATH) {
        /* Keep the last steps. No one step is as long as LONGEST_PATH, so a slash is found. */
        start = strchr(end - (LONGEST_PATH - 3), '/') - 3;
        memset(start, '.', 3);
    }
    return ons_arena_copy(index->heap, &index->arena, start, (size_t)(end - start));
}

static onnxsize_status describe_tensor(ons_index *index, ons_tensor *tensor, onnxsize_error *error)
{
    const ons_frame *frames = index->frames.items;
    if (frames[frames[tensor->frame].parent].kind == ONS_GRAPH) {
        const bool input = ons_map_find(&index->inputs, tensor->scope, ons_tensor_name(tensor));
        tensor->kind = input ? ONNXSIZE_KIND_INPUT_INITIALIZER : ONNXSIZE_KIND_INITIALIZER;
        return ONNXSIZE_OK;
    }
    const ons_holders holders = ons_frame_holders(index, tensor->frame);
    tensor->kind = holders.constant ? ONNXSIZE_KIND_CONSTANT : ONNXSIZE_KIND_OTHER;
    if (tensor->name_size)
        return ONNXSIZE_OK;
    ons_label *labels = index->labels.items;
    ons_label *lender = &labels[(holders.constant ? holders.node : holders.attribute) - labels];
    ons_text name = ons_label_text(lender, holders.constant ? ONS_OUTPUT : ONS_NAME);
    /* Many nameless tensors may take one node's long name. To bound the memory, all but the first
     * get only its start. */
    if (lender->lent)
        name.size = ons_clamp(name.size, LONGEST_NAME);
    lender->lent = true;
    tensor->flags |= ONS_NAMELESS;
    return ons_tensor_set_name(index->heap, &index->arena, tensor, name, ons_tensor_dims(tensor),
                               tensor->rank, error);
}

onnxsize_status ons_describe_tensors(ons_index *index, onnxsize_error *error)
{
    for (size_t i = 0; i < index->tensors.count; i++)
        ONS_TRY(describe_tensor(index, &index->tensors.items[i], error));
    return ONNXSIZE_OK;
}

onnxsize_status ons_describe_scopes(ons_index *index, onnxsize_error *error)
{
    const ons_frame *frames = index->frames.items;
    for (size_t i = 1; i < index->scopes.count; i++) {
        ons_scope *scope = &index->scopes.items[i];
        const uint32_t parent = frames[scope->frame].parent;
        /* The graphs of one attribute's list share a path. */
        const bool same_list =
            frames[parent].kind == ONS_ATTRIBUTE && parent == frames[scope[-1].frame].parent;
        scope->path = same_list ? scope[-1].path : make_path(index, scope);
        if (!scope->path)
            return ONS_NO_MEMORY(error);
    }
    return ONNXSIZE_OK;
}
