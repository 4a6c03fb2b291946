/* Marking and counting. Each visits every vertex and edge once, and uses no stack. */
#include "detach/flow.h"

ons_vertex *ons_flow_value(const ons_flow *flow, ons_text name)
{
    const ons_map_entry *entry = ons_map_find(&flow->values, 0, name);
    return entry && entry->value != ONS_NONE ? &flow->vertices.items[entry->value] : NULL;
}

void ons_flow_mark(ons_flow *flow)
{
    ons_vertex *vertices = flow->vertices.items;
    size_t pending = 0;
    for (uint32_t i = 0; i < flow->vertices.count; i++)
        if (vertices[i].live)
            flow->work[pending++] = i;
    while (pending) {
        const ons_vertex *vertex = &vertices[flow->work[--pending]];
        for (uint32_t e = vertex->stop ? ONS_NONE : vertex->needs; e != ONS_NONE;
             e = flow->edges.items[e].next) {
            const uint32_t needed = flow->edges.items[e].to;
            if (!vertices[needed].live)
                flow->work[pending++] = needed;
            vertices[needed].live = true;
        }
    }
}

bool ons_flow_is_exact(const ons_flow *flow)
{
    const ons_vertex *vertices = flow->vertices.items;
    for (size_t i = 0; i < flow->assumptions.count; i++) {
        const ons_assumption *assumed = &flow->assumptions.items[i];
        if (vertices[assumed->whole].live && !vertices[assumed->part].live)
            return false;
    }
    return true;
}

/* A vertex's count is passed on once all its contributions have arrived. On a cycle, which ONNX
 * forbids, that never happens. */
void ons_flow_count(ons_flow *flow)
{
    ons_vertex *vertices = flow->vertices.items;
    vertices[ONS_FLOW_MAIN].count = 1;
    size_t pending = 0;
    for (uint32_t i = 0; i < flow->vertices.count; i++)
        if (!vertices[i].waiting)
            flow->work[pending++] = i;
    while (pending) {
        const ons_vertex *vertex = &vertices[flow->work[--pending]];
        for (uint32_t e = vertex->gives; e != ONS_NONE; e = flow->edges.items[e].next) {
            const ons_flow_edge *edge = &flow->edges.items[e];
            ons_vertex *to = &vertices[edge->to];
            if (vertices[edge->gate].live)
                to->count = ons_count_sum(to->count, vertex->count);
            if (!--to->waiting)
                flow->work[pending++] = edge->to;
        }
    }
}

uint64_t ons_flow_readers(const ons_flow *flow, size_t tensor)
{
    const ons_holder holder = flow->holders[tensor];
    if (holder.vertex == ONS_NONE)
        return 0;
    const uint64_t reads = flow->vertices.items[holder.vertex].count;
    const uint64_t calls = flow->vertices.items[holder.function].count;
    return calls && reads > UINT64_MAX / calls ? UINT64_MAX : reads * calls;
}
