/* How values flow through a model, and from that, how often each tensor is read.
 *
 * A node or value is "live" if an output of the main graph is computed from it. A value's "count"
 * is how often live nodes read it, as if the functions were inlined: a weight that two nodes read,
 * in a function that is called three times, has six readers. A node that only hands a value on,
 * such as Identity, is not counted; the readers of its output are. So neither inlining nor removing
 * such a node changes a count.
 *
 * Trace a model, make its outputs live, mark, and then count. */
#ifndef ONS_DETACH_FLOW_H
#define ONS_DETACH_FLOW_H

#include "model/model.h"

/* A vertex is a value, a node, an attribute or a function. Vertex 0 is the main graph. */
enum { ONS_FLOW_MAIN = 0 };

/* It has two lists of edges. Marking follows `needs`: from a value to its node, and from a node to
 * its inputs. Counting follows `gives`, adding this vertex's count to the one that the edge leads
 * to. A plain read is an edge from ONS_FLOW_MAIN, whose count is 1. */
typedef struct ons_vertex {
    ons_text name;    /* its own; a node's operator; for a Constant's attribute, its output's */
    uint64_t count;   /* reads of a value or attribute in one call; calls of a function */
    uint32_t needs;   /* the first edge of that list, or ONS_NONE */
    uint32_t gives;   /* likewise */
    uint32_t waiting; /* how many counts have yet to be added to this one */
    uint32_t inputs;  /* a function's: the vertices that follow it */
    uint32_t outputs; /* a function's; or a node's, which are the vertices that follow it */
    uint32_t twin;    /* in an edited model: the original's vertex that it is, or ONS_NONE */
    bool in_main;     /* a value of the main graph, or the attribute of a Constant there */
    bool is_input;    /* of the main graph; an initializer of its name has another vertex */
    bool is_output;   /* of the main graph */
    bool main_node;   /* a node of the main graph */
    bool has_unit;    /* a node that does nothing if one input is all zeros, or all ones */
    bool hands_on;    /* a node whose output is its first input, in another shape or type at most */
    bool stop;        /* marking does not go past it */
    bool live;        /* marking has reached it */
    /* For detach/twins.h. */
    bool is_weight;  /* a detached tensor, or the output of its Constant */
    bool fed;        /* it is computed from an input of the main graph */
    bool anchored;   /* it is computed from a value whose twin a name or a reference tells */
    bool after_unit; /* it comes from a node that an optimizer may bypass */
    bool in_doubt;   /* the edited graph seems to end here, but no output's name says so */
} ons_vertex;

typedef struct ons_flow_edge {
    uint32_t to;
    uint32_t next; /* edge of the same vertex, or ONS_NONE */
    uint32_t gate; /* in a `gives` list: the node that reads, which must be live to count */
} ons_flow_edge;

/* Where a tensor is in the flow. Both are ONS_NONE for one that is not: a function's default, or a
 * tensor of a training graph. */
typedef struct ons_holder {
    uint32_t vertex;
    uint32_t function;
} ons_holder;

/* Marking assumes that a live call needs all of its function, and so all of its arguments. That
 * holds if each output of the call, and each input of the function, turns out to be live too. Here
 * `whole` is the call or the function, and `part` is that output or input. */
typedef struct ons_assumption {
    uint32_t whole;
    uint32_t part;
} ons_assumption;

typedef struct ons_flow {
    const onnxsize_model *model;
    onnxsize_graph_reader *reader; /* holds the names */
    ONS_ARRAY(ons_vertex) vertices;
    ONS_ARRAY(ons_flow_edge) edges;
    ONS_ARRAY(ons_assumption) assumptions;
    ons_holder *holders; /* by tensor */
    uint32_t *work;      /* room for every vertex */
    ons_map values;      /* from a name to its vertex in the main graph, or ONS_NONE */
} ons_flow;

/* `flow` is all zeros. Free it whether or not this succeeds. */
onnxsize_status ons_flow_trace(ons_flow *flow, const onnxsize_model *model, onnxsize_error *error);
void ons_flow_free(ons_flow *flow);

/* The value of the main graph that has this name, or NULL. */
ons_vertex *ons_flow_value(const ons_flow *flow, ons_text name);

/* Makes live whatever the vertices that are live already are computed from. */
void ons_flow_mark(ons_flow *flow);

/* After marking: whether all that is live would also be if the functions were inlined. */
bool ons_flow_is_exact(const ons_flow *flow);

/* After marking, and once: adds what live nodes read to the counts. */
void ons_flow_count(ons_flow *flow);

/* After counting: how often a tensor is read. */
uint64_t ons_flow_readers(const ons_flow *flow, size_t tensor);

/* Counts stop at UINT64_MAX, which nested functions can reach. */
static inline uint64_t ons_count_sum(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

#endif
