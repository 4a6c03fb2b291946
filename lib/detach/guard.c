/* Counts each weight's readers before and after the edit.
 *
 * An optimizer keeps a graph's inputs and outputs, and a cut changes them. So the original is first
 * cut at the inputs and outputs that the edited graph has, found by name or else by the
 * nodes around them. Each reader that is live after that cut must still be there. If they cannot be
 * found, the original is not cut, and all of its live readers must still be there. */
#include "detach/guard.h"

#include "detach/flow.h"
#include "detach/reference.h"
#include "detach/twins.h"
#include "detach/weights.h"

enum { MOST_NAMED = 5 }; /* weights in the message */

typedef struct guard {
    const onnxsize_allocator *heap;
    onnxsize_error *error;
    ons_flow before;
    ons_flow after;
    ons_text prefix; /* that the edit has put before every name of the main graph */
    bool *is_weight; /* by tensor of the original */
    uint64_t *lost;  /* likewise: how many readers it has lost */
    /* By tensor of the edited model: the original's that it refers to, or one of the two below. */
    uint64_t *refers_to;
    ons_map names;   /* of the weights that have lost readers */
    uint64_t *unmet; /* by entry of `names`: lost readers that no stand-in has taken over */
    bool sought;     /* twins were sought by more than their names */
    bool gained;     /* some weight has more readers than it had */
} guard;

#define HAS_OWN_DATA (ONNXSIZE_NONE - 1)
#define HAS_NO_DATA ONNXSIZE_NONE

static onnxsize_status read_references(guard *g, const onnxsize_model *edited,
                                       size_t original_count, ons_text key)
{
    ons_cursor cursor = ons_index_cursor(&edited->index);
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < edited->tensors.count && status == ONNXSIZE_OK; i++) {
        ons_detached reference = {.weight = ONNXSIZE_NONE};
        if (i < edited->index.tensors.count)
            status = ons_detached_read(&edited->index, i, key, &cursor, &reference, g->error);
        const bool missing = edited->tensors.items[i].storage == ONNXSIZE_STORAGE_MISSING;
        g->refers_to[i] = reference.weight < original_count ? reference.weight
                          : reference.detached || missing   ? HAS_NO_DATA
                                                            : HAS_OWN_DATA;
    }
    ons_cursor_free(&cursor);
    return status;
}

static ons_vertex *vertex_of(const ons_flow *flow, uint64_t tensor)
{
    const bool held =
        tensor < flow->model->tensors.count && flow->holders[tensor].vertex != ONS_NONE;
    return held ? &flow->vertices.items[flow->holders[tensor].vertex] : NULL;
}

static bool begins_with(ons_text text, ons_text start)
{
    return text.size >= start.size && !memcmp(text.data, start.data, start.size);
}

/* The prefix that all the main graph's weights have gained, as onnx.compose.add_prefix gives. */
static ons_text common_prefix(const guard *g)
{
    ons_text prefix = ons_text_of("");
    for (size_t i = 0; i < g->after.model->tensors.count; i++) {
        const ons_vertex *now = vertex_of(&g->after, i);
        const ons_vertex *was = vertex_of(&g->before, g->refers_to[i]);
        if (!now || !was || !now->in_main || !was->in_main)
            continue;
        if (now->name.size <= was->name.size)
            return ons_text_of("");
        const ons_text head = {now->name.data, now->name.size - was->name.size};
        if (memcmp(head.data + head.size, was->name.data, was->name.size) != 0 ||
            (prefix.size && (head.size != prefix.size || !begins_with(head, prefix))))
            return ons_text_of("");
        prefix = head;
    }
    return prefix;
}

/* What an edited vertex was called in the original; empty if it is from elsewhere. */
static ons_text former_name(const guard *g, const ons_vertex *vertex)
{
    if (begins_with(vertex->name, g->prefix))
        return (ons_text){vertex->name.data + g->prefix.size, vertex->name.size - g->prefix.size};
    return vertex->in_main ? ons_text_of("") : vertex->name;
}

static ons_vertex *former_value(const guard *g, const ons_vertex *vertex)
{
    return vertex->in_main ? ons_flow_value(&g->before, former_name(g, vertex)) : NULL;
}

/* Makes a value an output, which counts as one reader. */
static void make_root(ons_vertex *value)
{
    value->live = true;
    value->count = 1;
}

static void make_outputs_roots(ons_flow *flow)
{
    for (size_t i = 0; i < flow->vertices.count; i++)
        if (flow->vertices.items[i].is_output)
            make_root(&flow->vertices.items[i]);
}

static ons_vertex *twin_of(const guard *g, const ons_vertex *vertex)
{
    const bool known = vertex->in_main && vertex->twin != ONS_NONE;
    return known ? &g->before.vertices.items[vertex->twin] : NULL;
}

/* Names tell the twins. Only if an input or an output has a new one are more of them sought. */
static onnxsize_status find_twins(guard *g, bool only_by_name)
{
    ons_vertex *const first = g->before.vertices.items;
    g->sought = false;
    for (size_t i = 0; i < g->after.vertices.count; i++) {
        ons_vertex *now = &g->after.vertices.items[i];
        const ons_vertex *was = former_value(g, now);
        now->twin = was ? (uint32_t)(was - first) : ONS_NONE;
        g->sought |= !only_by_name && !was && (now->is_input || now->is_output);
    }
    if (!g->sought)
        return ONNXSIZE_OK;
    for (size_t i = 0; i < g->before.model->tensors.count; i++)
        if (g->is_weight[i] && vertex_of(&g->before, i))
            vertex_of(&g->before, i)->is_weight = true;
    for (size_t i = 0; i < g->after.model->tensors.count; i++) {
        ons_vertex *now = vertex_of(&g->after, i);
        const ons_vertex *was = vertex_of(&g->before, g->refers_to[i]);
        if (now && was && now->twin == ONS_NONE)
            now->twin = (uint32_t)(was - first);
    }
    return ons_twins_find(&g->before, &g->after) ? ONNXSIZE_OK : ONS_NO_MEMORY(g->error);
}

/* Marks the edited graph's outputs as the roots of the original. An output that the original lacks
 * is accepted if it is computed from the original's values and none of its weights, as after a
 * merge; those values are then the roots. False if some output cannot be accounted for. */
static bool root_at_the_cut(guard *g)
{
    ons_vertex *vertices = g->after.vertices.items;
    const size_t count = g->after.vertices.count;
    bool all_known = true;
    for (size_t i = 0; i < count; i++) {
        vertices[i].live = vertices[i].is_output;
        all_known &= !vertices[i].is_output || twin_of(g, &vertices[i]);
    }
    if (!all_known) {
        for (size_t i = 0; i < count; i++)
            vertices[i].stop = twin_of(g, &vertices[i]);
        ons_flow_mark(&g->after);
    }
    bool any = false;
    bool explained = true;
    for (size_t i = 0; i < g->after.model->tensors.count; i++) {
        const ons_vertex *now = vertex_of(&g->after, i);
        explained &= all_known || !now || !now->live || !vertex_of(&g->before, g->refers_to[i]);
    }
    for (size_t i = 0; i < count; i++) {
        ons_vertex *was = vertices[i].live ? twin_of(g, &vertices[i]) : NULL;
        const bool named = was && former_value(g, &vertices[i]);
        const bool ends = vertices[i].is_output;
        if (was && (was->is_output || (named && ends) || (was->fed && (named || ends)))) {
            make_root(was);
            was->in_doubt |= !(named && ends) && !was->is_output;
            any = true;
        } else if (was) {
            explained = false;
        }
        vertices[i].live = vertices[i].stop = false;
    }
    return any && explained;
}

/* Whether a vertex is an input that no initializer hides. */
static bool is_bare_input(const ons_flow *flow, const ons_vertex *vertex)
{
    return vertex->is_input && ons_flow_value(flow, vertex->name) == vertex;
}

/* Makes every node live, except one that an optimizer may have bypassed: `has_unit` is set, and an
 * input is live. */
static void revive_all_but_bypassed(ons_flow *flow)
{
    ons_vertex *vertices = flow->vertices.items;
    for (size_t i = 0; i < flow->vertices.count; i++) {
        bool input_is_live = false;
        for (uint32_t e = vertices[i].needs; e != ONS_NONE; e = flow->edges.items[e].next)
            input_is_live |= vertices[flow->edges.items[e].to].live;
        if (vertices[i].outputs && !(vertices[i].has_unit && input_is_live))
            vertices[i].live = true;
    }
}

static void count_readers(guard *g)
{
    if (!root_at_the_cut(g))
        make_outputs_roots(&g->before);
    ons_twins_revive(&g->before);
    for (size_t i = 0; i < g->after.vertices.count; i++) {
        const ons_vertex *now = &g->after.vertices.items[i];
        ons_vertex *was = is_bare_input(&g->after, now) ? former_value(g, now) : NULL;
        if (was)
            was->stop = true;
    }
    ons_flow_mark(&g->before);
    ons_flow_count(&g->before);

    /* Some optimizers bypass a node and leave it there, so only live readers count. But inlining
     * can show that a part of a function was never needed, and its readers are not lost. */
    make_outputs_roots(&g->after);
    ons_flow_mark(&g->after);
    const bool same_calls = g->before.assumptions.count == g->after.assumptions.count;
    if (!same_calls && !ons_flow_is_exact(&g->before))
        revive_all_but_bypassed(&g->after);
    ons_flow_count(&g->after);

    for (size_t i = 0; i < g->before.model->tensors.count; i++)
        g->lost[i] = ons_flow_readers(&g->before, i);
    for (size_t i = 0; i < g->after.model->tensors.count; i++) {
        const uint64_t weight = g->refers_to[i];
        if (weight >= HAS_OWN_DATA)
            continue;
        const uint64_t readers = ons_flow_readers(&g->after, i);
        g->gained |= readers > g->lost[weight];
        g->lost[weight] -= ons_min(g->lost[weight], readers);
    }
}

static onnxsize_status count_losses(guard *g, const onnxsize_model *edited,
                                    const onnxsize_model *original, bool only_by_name)
{
    ons_flow_free(&g->before);
    ons_flow_free(&g->after);
    g->before = g->after = (ons_flow){0};
    ONS_TRY(ons_flow_trace(&g->before, original, g->error));
    ONS_TRY(ons_flow_trace(&g->after, edited, g->error));
    g->prefix = common_prefix(g);
    ONS_TRY(find_twins(g, only_by_name));
    count_readers(g);
    return ONNXSIZE_OK;
}

/* The sum for a name, or NULL if no weight of that name has lost a reader. */
static uint64_t *unmet_of(const guard *g, ons_text name)
{
    const ons_map_entry *entry = ons_map_find(&g->names, 0, name);
    return entry ? &g->unmet[entry - g->names.entries.items] : NULL;
}

/* A weight may have been given its bytes back, or replaced under its name by a tensor or an input.
 * The replacement is accepted if it has exactly as many readers as the weight has lost. */
static onnxsize_status credit_stand_ins(guard *g)
{
    const size_t count = g->before.model->tensors.count;
    for (size_t i = 0; i < count; i++)
        if (g->is_weight[i] && g->lost[i] &&
            !ons_map_add(g->heap, &g->names, 0, vertex_of(&g->before, i)->name))
            return ONS_NO_MEMORY(g->error);
    g->unmet = ons_allocate_zeroed(g->heap, g->names.entries.count, sizeof *g->unmet);
    if (!g->unmet)
        return ONS_NO_MEMORY(g->error);
    for (size_t i = 0; i < count; i++) {
        uint64_t *unmet = g->lost[i] ? unmet_of(g, vertex_of(&g->before, i)->name) : NULL;
        if (unmet)
            *unmet += g->lost[i];
    }
    for (size_t i = 0; i < g->after.model->tensors.count; i++) {
        if (g->refers_to[i] != HAS_OWN_DATA || g->after.holders[i].vertex == ONS_NONE)
            continue;
        uint64_t *unmet = unmet_of(g, former_name(g, vertex_of(&g->after, i)));
        if (unmet)
            *unmet -= ons_flow_readers(&g->after, i);
    }
    for (size_t i = 0; i < g->after.vertices.count; i++) {
        const ons_vertex *now = &g->after.vertices.items[i];
        const ons_vertex *was = now->is_input ? former_value(g, now) : NULL;
        uint64_t *unmet = was && !was->is_input ? unmet_of(g, was->name) : NULL;
        if (unmet)
            *unmet -= now->count;
    }
    return ONNXSIZE_OK;
}

static onnxsize_status give_verdict(const guard *g)
{
    uint64_t count = 0;
    for (size_t i = 0; i < g->before.model->tensors.count; i++) {
        if (!g->is_weight[i] || !g->lost[i])
            continue;
        const ons_text name = vertex_of(&g->before, i)->name;
        if (!*unmet_of(g, name))
            continue;
        if (!count++)
            ons_error_set(g->error, ONNXSIZE_ERROR_REFUSED, "%s", ONS_NAME(name));
        else if (count <= MOST_NAMED)
            ons_error_append(g->error, ", %s", ONS_NAME(name));
    }
    if (!count)
        return ONNXSIZE_OK;
    if (count > MOST_NAMED)
        ons_error_append(g->error, " and %s more", ONS_COUNT(count - MOST_NAMED));
    ons_error_prefix(g->error, count > 1 ? "the detached weights " : "the detached weight ");
    const char *const term = "onnxsize_model_detach";
    const char *safe_form = ons_model_spell(g->after.model, term);
    ons_error_append(g->error,
                     " %s no longer read by every node that needed %s, so the model may be wrong: "
                     "an optimizer finds no value in a detached weight, and may drop it or merge "
                     "it with another. If you removed readers on purpose, pass %s; otherwise give "
                     "the tool %s",
                     count > 1 ? "are" : "is", count > 1 ? "them" : "it",
                     ons_model_spell(g->after.model, "ONNXSIZE_ATTACH_EDITED"),
                     strcmp(safe_form, term) != 0 ? safe_form : "the whole model");
    return ONNXSIZE_ERROR_REFUSED;
}

static onnxsize_status compare(guard *g, const onnxsize_model *edited,
                               const onnxsize_model *original, ons_text key)
{
    ONS_TRY(ons_choose_weights(original, 0, &g->is_weight, g->error));
    g->lost = ons_allocate(g->heap, original->tensors.count, sizeof *g->lost);
    g->refers_to = ons_allocate(g->heap, edited->tensors.count, sizeof *g->refers_to);
    if (!g->lost || !g->refers_to)
        return ONS_NO_MEMORY(g->error);
    ONS_TRY(read_references(g, edited, original->tensors.count, key));
    ONS_TRY(count_losses(g, edited, original, false));
    /* A weight that has taken another's place makes false twins of the nodes that read it. */
    if (g->sought && g->gained)
        ONS_TRY(count_losses(g, edited, original, true));
    ONS_TRY(credit_stand_ins(g));
    return give_verdict(g);
}

onnxsize_status ons_guard_weights(const onnxsize_model *edited, const onnxsize_model *original,
                                  ons_text key, onnxsize_error *error)
{
    guard g = {.heap = &edited->heap, .error = error};
    const onnxsize_status status = compare(&g, edited, original, key);
    ons_flow_free(&g.before);
    ons_flow_free(&g.after);
    ons_free(&original->heap, g.is_weight);
    ons_free(g.heap, g.lost);
    ons_free(g.heap, g.refers_to);
    ons_free(g.heap, g.unmet);
    ons_map_free(g.heap, &g.names);
    return status;
}
