/* A table of named values, each in its scope, that finds which definition a subgraph's name means.
 * The caller adds the values, marks the definitions, and then resolves them all in linear time. */
#ifndef ONS_RULES_SCOPED_VALUES_H
#define ONS_RULES_SCOPED_VALUES_H

#include "index/records.h"

/* A value is looked up by a space, an owner and a name. The tensor "w" of scope 3 is
 * (ONS_SPACE_VALUE, 3, "w"). The caller may use the other spaces for things of its own, such as a
 * function's attributes; those take no part in resolving. */
enum { ONS_SPACE_VALUE, ONS_SPACE_BITS = 2 };

typedef struct ons_value {
    /* Set by resolving. For a name that a subgraph uses and does not define, this is its value in
     * the nearest outer scope that defines it, or else in the outermost one. Otherwise ONS_NONE. */
    uint32_t outer;
    uint32_t data; /* the caller's; ONS_NONE at first */
    bool defined;  /* in its own scope, which hides any outer value of its name */
    /* The caller's; zero at first. */
    uint8_t reason;
    bool floats;
} ons_value;

/* Begins as `{.index = index}`. A failure to allocate sets `failed`, which stays set. */
typedef struct ons_values {
    const ons_index *index;
    ons_map keys; /* an entry's number is its value's */
    ONS_ARRAY(ons_value) list;
    bool failed;
} ons_values;

/* The number of a value, or ONS_NONE if there is none. */
uint32_t ons_values_find(const ons_values *values, unsigned space, uint64_t owner, ons_text name);

/* The number of a value, which is added if it is new. ONS_NONE after a failure. */
uint32_t ons_values_add(ons_values *values, unsigned space, uint64_t owner, ons_text name);

/* Adds a value that its scope defines. */
static inline uint32_t ons_values_define(ons_values *values, uint32_t scope, ons_text name)
{
    const uint32_t value = ons_values_add(values, ONS_SPACE_VALUE, scope, name);
    if (value != ONS_NONE)
        values->list.items[value].defined = true;
    return value;
}

/* Sets each value's `outer`, and adds the values of outermost scopes that this needs. */
void ons_values_resolve(ons_values *values);

static inline void ons_values_free(ons_values *values)
{
    ons_map_free(values->index->heap, &values->keys);
    ons_free(values->index->heap, values->list.items);
}

#endif
