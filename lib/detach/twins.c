/* Each pass takes the nodes in their order, which ONNX requires to be that of the flow. In any
 * other order fewer twins are found, and more is refused. */
#include "detach/twins.h"

enum { SEVERAL = ONS_FLOW_MAIN }; /* in place of a node, where more than one would do */

static uint32_t next_edge(const ons_flow *flow, uint32_t edge)
{
    return flow->edges.items[edge].next;
}

static ons_vertex *edge_end(const ons_flow *flow, uint32_t edge)
{
    return &flow->vertices.items[flow->edges.items[edge].to];
}

/* The vertex, if it is a node of the main graph with outputs, which follow it. Otherwise NULL. */
static ons_vertex *main_node(const ons_flow *flow, size_t number)
{
    ons_vertex *vertex = &flow->vertices.items[number];
    return vertex->main_node && vertex->outputs ? vertex : NULL;
}

/* Hands `fed` and `anchored` on from the inputs of each node to its outputs. */
static void spread_origins(const ons_flow *flow)
{
    for (size_t i = 0; i < flow->vertices.count; i++) {
        ons_vertex *vertex = &flow->vertices.items[i];
        vertex->fed = vertex->is_input;
        vertex->anchored = vertex->twin != ONS_NONE;
    }
    for (size_t i = 0; i < flow->vertices.count; i++) {
        ons_vertex *node = main_node(flow, i);
        if (!node)
            continue;
        for (uint32_t e = node->needs; e != ONS_NONE; e = next_edge(flow, e)) {
            node->fed |= edge_end(flow, e)->fed;
            node->anchored |= edge_end(flow, e)->anchored;
        }
        for (uint32_t k = 1; k <= node->outputs; k++) {
            node[k].fed = node->fed;
            node[k].anchored |= node->anchored;
        }
    }
}

static bool may_be_bypassed(const ons_flow *flow, const ons_vertex *node)
{
    for (uint32_t e = node->needs; e != ONS_NONE; e = next_edge(flow, e))
        if (node->has_unit && !edge_end(flow, e)->fed)
            return true;
    return false;
}

/* Lists the nodes by input and operator, and notes what their outputs are. */
static bool list_readers(const ons_flow *flow, ons_map *readers)
{
    for (uint32_t i = 0; i < flow->vertices.count; i++) {
        ons_vertex *node = main_node(flow, i);
        if (!node)
            continue;
        node[1].after_unit = may_be_bypassed(flow, node);
        for (uint32_t e = node->needs; e != ONS_NONE; e = next_edge(flow, e)) {
            ons_map_entry *entry =
                ons_map_add(&flow->model->heap, readers, flow->edges.items[e].to, node->name);
            if (!entry)
                return false;
            entry->value = entry->value == ONS_NONE || entry->value == i ? i : SEVERAL;
            node[1].after_unit |= node->hands_on && edge_end(flow, e)->after_unit;
            node[1].is_weight |=
                ons_text_is(node->name, "Constant") && edge_end(flow, e)->is_weight;
        }
    }
    return true;
}

/* Makes two nodes twins, with their inputs and outputs, unless something tells them apart. */
static void pair_nodes(const ons_flow *before, const ons_flow *after, ons_vertex *now,
                       uint32_t number)
{
    const ons_vertex *was = main_node(before, number);
    if (!was || now->outputs != was->outputs || now->name.size != was->name.size ||
        (now->name.size && memcmp(now->name.data, was->name.data, now->name.size) != 0))
        return;
    uint32_t a = now->needs;
    uint32_t b = was->needs;
    bool agree = true;
    for (; a != ONS_NONE && b != ONS_NONE; a = next_edge(after, a), b = next_edge(before, b)) {
        const uint32_t twin = edge_end(after, a)->twin;
        agree &=
            twin == ONS_NONE ? !edge_end(before, b)->is_weight : twin == before->edges.items[b].to;
    }
    /* A fusion can give a node another input, so their number tells nothing. */
    const bool as_many = a == ONS_NONE && b == ONS_NONE;
    if (as_many && !agree)
        return;
    for (uint32_t k = 0; k <= now->outputs; k++)
        if (now[k].twin == ONS_NONE)
            now[k].twin = number + k;
    b = was->needs;
    for (a = as_many ? now->needs : ONS_NONE; a != ONS_NONE;
         a = next_edge(after, a), b = next_edge(before, b))
        edge_end(after, a)->twin = before->edges.items[b].to;
}

static void pair_by_inputs(const ons_flow *before, const ons_flow *after, const ons_map *readers)
{
    for (size_t i = 0; i < after->vertices.count; i++) {
        ons_vertex *now = main_node(after, i);
        if (!now || now[1].twin != ONS_NONE)
            continue;
        for (uint32_t e = now->needs; e != ONS_NONE; e = next_edge(after, e)) {
            const ons_map_entry *entry = ons_map_find(readers, edge_end(after, e)->twin, now->name);
            if (entry && now->twin == ONS_NONE)
                pair_nodes(before, after, now, entry->value);
        }
    }
}

static void pair_by_outputs(const ons_flow *before, const ons_flow *after)
{
    for (size_t i = after->vertices.count; i--;) {
        ons_vertex *now = main_node(after, i);
        for (uint32_t k = 1; now && now->twin == ONS_NONE && k <= now->outputs; k++)
            if (now[k].twin != ONS_NONE && now[k].twin > k)
                pair_nodes(before, after, now, now[k].twin - k);
    }
}

bool ons_twins_find(ons_flow *before, ons_flow *after)
{
    ons_map readers = {0};
    /* Without names, a node that was given another model's weight looks like that model's. */
    bool has_names = false;
    for (size_t i = 0; i < after->vertices.count; i++)
        has_names |= main_node(after, i) && after->vertices.items[i + 1].twin != ONS_NONE;
    spread_origins(before);
    spread_origins(after);
    const bool listed = list_readers(before, &readers);
    if (listed) {
        pair_by_inputs(before, after, &readers);
        pair_by_outputs(before, after);
    }
    ons_map_free(&before->model->heap, &readers);
    for (size_t i = 0; i < after->vertices.count; i++) {
        const ons_vertex *now = &after->vertices.items[i];
        if (!now->in_main || now->twin == ONS_NONE || !now->fed || now->anchored)
            continue;
        if (now->needs != ONS_NONE && (!has_names || edge_end(after, now->needs)->twin != ONS_NONE))
            continue;
        ons_vertex *was = &before->vertices.items[now->twin];
        was->stop = was->fed && !was->after_unit;
    }
    return listed;
}

void ons_twins_revive(ons_flow *before)
{
    for (size_t i = 0; i < before->vertices.count; i++) {
        ons_vertex *node = main_node(before, i);
        if (!node)
            continue;
        for (uint32_t e = node->needs; e != ONS_NONE; e = next_edge(before, e))
            node->in_doubt |= edge_end(before, e)->in_doubt;
        const bool bypassed = node->in_doubt && may_be_bypassed(before, node);
        node[1].in_doubt |= bypassed || (node->in_doubt && node->hands_on);
        if (bypassed && !node[1].live) {
            node[1].live = true;
            node[1].count = 1;
        }
    }
}
