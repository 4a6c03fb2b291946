/* How values flow through a model, and from that, how often each tensor is read on the way to the
 * outputs. A count is that of the model with its functions inlined, and looks through nodes that
 * only hand a value on. So neither inlining nor removing such a node changes it. */
#ifndef ONS_DETACH_FLOW_H
#define ONS_DETACH_FLOW_H

#include "model/model.h"

/* A vertex is a value, a node, an attribute or a function. Vertex 0 is the main graph. */
enum { ONS_FLOW_MAIN = 0 };

typedef struct ons_vertex {
    ons_text name;    /* a value's, or an attribute's; for a Constant's attribute, its output's */
    uint64_t count;   /* reads of a value or attribute in one call; calls of a function */
    uint32_t needs;   /* the first of its edges to what it is computed from, or ONS_NONE */
    uint32_t gives;   /* the first of its edges to the counts that include its own, or ONS_NONE */
    uint32_t waiting; /* such edges into it that have not been added up yet */
    uint32_t inputs;  /* a function's: the vertices that follow it */
    uint32_t outputs; /* a function's; or a node's, which are the vertices that follow it */
    bool in_main;     /* a value of the main graph, or the attribute of a Constant there */
    bool is_input;    /* of the main graph; an initializer of its name has another vertex */
    bool is_output;   /* of the main graph */
    bool stop;        /* marking does not go past it */
    bool live;        /* marking has reached it */
} ons_vertex;

typedef struct ons_flow_edge {
    uint32_t to;
    uint32_t next; /* edge of the same vertex, or ONS_NONE */
    uint32_t gate; /* an edge that gives a count does so only if this vertex is live */
} ons_flow_edge;

/* Where a tensor is in the flow. Both are ONS_NONE for one that is not: a function's default, or a
 * tensor of a training graph. */
typedef struct ons_holder {
    uint32_t vertex;
    uint32_t function;
} ons_holder;

/* Marking takes a function for one piece. That is exact only if `part` is live when `whole` is. */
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
