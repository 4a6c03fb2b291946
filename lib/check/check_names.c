/* onnx's checker refuses a repeated name in every graph but a training graph. ONNX Runtime refuses
 * it in a subgraph. In the main graph it takes the last tensor of that name, unless both are sparse
 * or no node reads them. */
#include "check/check_names.h"

#include "rules/first_use.h"

typedef struct name_check {
    ons_checker *checker;
    ons_map names;               /* from a scope and a name to the first tensor that defines it */
    ONS_ARRAY(uint64_t) repeats; /* the tensors whose name an earlier one has */
    uint64_t fatal;              /* the first of those that no reader takes, or ONNXSIZE_NONE */
    size_t read;                 /* the position in `repeats` of the first one that no node reads */
} name_check;

static bool is_sparse(const onnxsize_model *model, size_t tensor)
{
    return ons_is_sparse_part(&model->index, &model->tensors.items[tensor]);
}

static onnxsize_status find_repeats(name_check *n)
{
    const onnxsize_model *model = n->checker->model;
    const ons_label *last_constant = NULL;
    for (size_t i = 0; i < model->tensors.count && n->fatal == ONNXSIZE_NONE; i++) {
        const ons_tensor *tensor = &model->tensors.items[i];
        const ons_frame frame = ons_index_frame(&model->index, tensor->frame);
        const ons_holders holders = ons_frame_holders(&model->index, tensor->frame);
        const bool indices = is_sparse(model, i) && frame.number == ONS_SPARSE_INDICES;
        const bool defines =
            holders.constant ? holders.node != last_constant : holders.kind == ONS_GRAPH;
        if (!defines || indices || frame.within & ONS_IN_TRAINING)
            continue;
        last_constant = holders.constant ? holders.node : last_constant;
        const ons_text name = ons_value_name(model, i);
        ons_map_entry *entry = ons_map_add(&model->heap, &n->names, tensor->scope, name);
        if (!entry || !ONS_RESERVE(&model->heap, n->repeats, 1))
            return ONS_NO_MEMORY(n->checker->error);
        if (entry->value == ONS_NONE) {
            entry->value = (uint32_t)i;
            continue;
        }
        n->repeats.items[n->repeats.count++] = i;
        if (model->index.scopes.items[tensor->scope].outer ||
            (is_sparse(model, i) && is_sparse(model, entry->value)))
            n->fatal = i;
    }
    return ONNXSIZE_OK;
}

static int32_t count_read(void *user, uint64_t index, const char *node, const char *op_type)
{
    name_check *n = user;
    (void)node;
    (void)op_type;
    n->read += index == n->repeats.items[n->read];
    return 0;
}

static onnxsize_status report_repeat(name_check *n)
{
    ons_checker *c = n->checker;
    if (n->fatal == ONNXSIZE_NONE) {
        /* If a node is malformed, that has been reported. */
        const onnxsize_status status = ons_first_uses(c->model, n->repeats.items, n->repeats.count,
                                                      count_read, n, &c->problem);
        if (status != ONNXSIZE_OK && status != ONNXSIZE_ERROR_FORMAT)
            return ons_report_read(c, status, ONS_FATAL);
        if (status == ONNXSIZE_OK && n->read < n->repeats.count)
            n->fatal = n->repeats.items[n->read];
    }
    const bool fatal = n->fatal != ONNXSIZE_NONE;
    const size_t index = (size_t)(fatal ? n->fatal : n->repeats.items[0]);
    const char *path = c->model->index.scopes.items[c->model->tensors.items[index].scope].path;
    return ONS_PROBLEM(c, fatal ? ONS_FATAL : ONS_WARNING,
                       "two tensors in %s are named %s, which %s; rename or remove one",
                       ONS_PATH(path), ONS_NAME(ons_value_name(c->model, index)),
                       fatal ? "onnx's checker and ONNX Runtime refuse" : "onnx's checker refuses");
}

onnxsize_status ons_check_names(ons_checker *checker)
{
    name_check n = {.checker = checker, .fatal = ONNXSIZE_NONE};
    onnxsize_status status = find_repeats(&n);
    ons_map_free(&checker->model->heap, &n.names);
    if (status == ONNXSIZE_OK && n.repeats.count)
        status = report_repeat(&n);
    ons_free(&checker->model->heap, n.repeats.items);
    return status;
}
