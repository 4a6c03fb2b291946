/* Resolving visits the subgraphs depth first, and keeps a stack of definitions for each name, so a
 * name costs the same at any depth. */
#include "rules/scoped_values.h"

uint32_t ons_values_find(const ons_values *values, unsigned space, uint64_t owner, ons_text name)
{
    const ons_map_entry *entry = ons_map_find(&values->keys, owner << ONS_SPACE_BITS | space, name);
    return entry ? (uint32_t)(entry - values->keys.entries.items) : ONS_NONE;
}

uint32_t ons_values_add(ons_values *values, unsigned space, uint64_t owner, ons_text name)
{
    const onnxsize_allocator *heap = values->index->heap;
    const ons_map_entry *entry =
        !values->failed && ONS_RESERVE(heap, values->list, 1)
            ? ons_map_add(heap, &values->keys, owner << ONS_SPACE_BITS | space, name)
            : NULL;
    values->failed = !entry;
    if (!entry)
        return ONS_NONE;
    if (values->list.count < values->keys.entries.count)
        values->list.items[values->list.count++] = (ons_value){.outer = ONS_NONE, .data = ONS_NONE};
    return (uint32_t)(entry - values->keys.entries.items);
}

/* A scope in the depth-first visit. Its lists end with 0. */
typedef struct scope_state {
    uint32_t next_child; /* the next one to visit */
    uint32_t sibling;
    /* The head of a linked list of its values. Each link is in the value's entry in `keys`, and is
     * stored plus 1, so that 0 ends the list. */
    uint32_t first_value;
    bool left; /* the visit has finished with it */
} scope_state;

static uint32_t scope_of(const ons_values *values, uint32_t value)
{
    return (uint32_t)(values->keys.entries.items[value].tag >> ONS_SPACE_BITS);
}

/* Resolves one value of the subgraph being visited. `innermost` maps a name to its last definition,
 * whose `outer` is the one that it hides. */
static void resolve_value(ons_values *values, const scope_state *states, ons_map *innermost,
                          uint32_t outermost, uint32_t value)
{
    const ons_map_entry *key = &values->keys.entries.items[value];
    const ons_text name = {key->key, key->size};
    ons_map_entry *top = ons_map_add(values->index->heap, innermost, 0, name);
    if (!top) {
        values->failed = true;
        return;
    }
    while (top->value != ONS_NONE && states[scope_of(values, top->value)].left)
        top->value = values->list.items[top->value].outer;
    uint32_t outer = top->value;
    if (values->list.items[value].defined)
        top->value = value;
    else if (outer == ONS_NONE)
        outer = ons_values_add(values, ONS_SPACE_VALUE, outermost, name);
    values->list.items[value].outer = outer;
}

void ons_values_resolve(ons_values *values)
{
    const ons_index *index = values->index;
    const ons_scope *scopes = index->scopes.items;
    scope_state *states = ons_allocate_zeroed(index->heap, index->scopes.count, sizeof *states);
    if (!states) {
        values->failed = true;
        return;
    }
    for (uint32_t scope = 1; scope < index->scopes.count; scope++) {
        states[scope].sibling = states[scopes[scope].outer].next_child;
        states[scopes[scope].outer].next_child = scope;
    }
    for (uint32_t value = 0; value < values->list.count; value++) {
        ons_map_entry *key = &values->keys.entries.items[value];
        const uint32_t scope = scope_of(values, value);
        if (key->tag % (1U << ONS_SPACE_BITS) == ONS_SPACE_VALUE && scopes[scope].outer) {
            key->value = states[scope].first_value;
            states[scope].first_value = value + 1;
        }
    }

    ons_map innermost = {0};
    uint32_t outermost = 0;
    for (uint32_t scope = 0; !states[0].left;) {
        const uint32_t child = states[scope].next_child;
        if (!child) {
            states[scope].left = true;
            scope = scopes[scope].outer;
            continue;
        }
        states[scope].next_child = states[child].sibling;
        outermost = scope ? outermost : child;
        scope = child;
        for (uint32_t next = states[scope].first_value; next;
             next = values->keys.entries.items[next - 1].value)
            resolve_value(values, states, &innermost, outermost, next - 1);
    }
    for (size_t value = 0; value < values->list.count; value++)
        if (values->list.items[value].defined)
            values->list.items[value].outer = ONS_NONE;
    ons_map_free(index->heap, &innermost);
    ons_free(index->heap, states);
}
