/* A small runtime with no protobuf and no mapping code. It reads the graph, and computes on each
 * weight where it lies: in a data file, or in a single file of any size.
 *
 *     echo 1 2 3 4 | runtime MODEL
 *
 * It reads the numbers of the model's one input, and prints each output, a row to a line. It has
 * six operators, for floats of up to two dimensions, on a little-endian machine. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A scalar or a vector is a matrix of one row. */
typedef struct value {
    struct value *next;
    onnxsize_string name;
    size_t rows, columns;
    const float *data;
    float computed[]; /* empty in a weight */
} value;

static onnxsize_error error;
static onnxsize_model *model;
static onnxsize_graph_reader *reader;
static value *values; /* the latest first */
static unsigned weights, weights_copied;

static const onnxsize_string nothing = {"", 0};
static const onnxsize_part unset = {.struct_size = sizeof unset};

static void require(int holds, const char *message, onnxsize_string about)
{
    if (holds)
        return;
    /* What seems to be missing from the model may only have been unreadable. */
    if (reader && onnxsize_graph_status(reader, &error) != ONNXSIZE_OK)
        (void)fprintf(stderr, "runtime: %s\n", error.message);
    else
        (void)fprintf(stderr, "runtime: %s%.*s\n", message, (int)about.size, about.data);
    exit(EXIT_FAILURE);
}

static void check(onnxsize_status status)
{
    require(status == ONNXSIZE_OK, error.message, nothing);
}

static int is(onnxsize_string string, const char *text, size_t size)
{
    return string.size == size && memcmp(string.data, text, size) == 0;
}

#define IS(string, literal) is(string, literal, sizeof(literal) - 1)

/* ---- Values --------------------------------------------------------------------------------- */

/* With no `data`, it gets room for its own, which is zeroed. */
static value *define(onnxsize_string name, uint64_t rows, uint64_t columns, const float *data)
{
    require(rows < SIZE_MAX / 8 / (columns + 1) && columns < SIZE_MAX / 8, "too large: ", name);
    value *made = calloc(1, sizeof *made + (data ? 0 : (size_t)(rows * columns) * sizeof(float)));
    require(made != NULL, "out of memory for ", name);
    made->next = values;
    made->name = name;
    made->rows = (size_t)rows;
    made->columns = (size_t)columns;
    made->data = data ? data : made->computed;
    return values = made;
}

static const value *look_up(onnxsize_string name)
{
    const value *found = values;
    while (found && !is(found->name, name.data, name.size))
        found = found->next;
    return found;
}

static void load_weight(onnxsize_string name, uint64_t index)
{
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    onnxsize_mapping mapping = {.struct_size = sizeof mapping};
    check(onnxsize_model_tensor(model, index, &tensor, &error));
    require(tensor.type == ONNXSIZE_TYPE_FLOAT && tensor.rank <= 2, "not a float matrix: ", name);
    check(onnxsize_model_map(model, index, sizeof(float), &mapping, &error));
    define(name, tensor.rank == 2 ? (uint64_t)tensor.dims[0] : 1,
           tensor.rank ? (uint64_t)tensor.dims[tensor.rank - 1] : 1, mapping.data);
    weights++;
    weights_copied += mapping.copied;
}

/* The input has as many rows as there are numbers for. */
static void read_input(const onnxsize_part *input)
{
    int64_t dims[2];
    const uint64_t rank = onnxsize_graph_numbers(reader, input, ONNXSIZE_TYPE_INT64, dims, 2);
    require(input->type == ONNXSIZE_TYPE_FLOAT && rank == 2 && dims[1] > 0,
            "not a float matrix of known width: ", input->name);
    float *numbers = NULL;
    size_t count = 0;
    char word[64];
    for (char *end = word; scanf("%63s", word) == 1; count++) {
        if (!(count & (count + 1))) /* full, at one less than a power of two */
            numbers = realloc(numbers, (2 * count + 1) * sizeof *numbers);
        require(numbers != NULL, "out of memory for ", input->name);
        numbers[count] = strtof(word, &end);
        require(!*end, "something other than a number was given for ", input->name);
    }
    const uint64_t columns = (uint64_t)dims[1];
    require(count && count % columns == 0, "give whole rows of numbers for ", input->name);
    memcpy(define(input->name, count / columns, columns, NULL)->computed, numbers,
           count * sizeof *numbers);
    free(numbers);
}

/* ---- Operators ------------------------------------------------------------------------------ */

/* The attribute of that name. Its `kind` is 0 if the node has none. */
static onnxsize_part attribute(const onnxsize_part *node, const char *name)
{
    onnxsize_part found = unset;
    onnxsize_graph_find(reader, node, ONNXSIZE_PART_ATTRIBUTE, name, &found);
    return found;
}

static float factor(const onnxsize_part *node, const char *name)
{
    const onnxsize_part found = attribute(node, name);
    return found.kind ? found.real : 1;
}

static int spreads_over(const value *a, const value *y)
{
    return (a->rows == 1 || a->rows == y->rows) && (a->columns == 1 || a->columns == y->columns);
}

/* Broadcasts: a side of length 1 stands for any. */
static float element(const value *a, size_t row, size_t column)
{
    return a->data[(a->rows == 1 ? 0 : row) * a->columns + (a->columns == 1 ? 0 : column)];
}

static float add(float a, float b)
{
    return a + b;
}

static float multiply(float a, float b)
{
    return a * b;
}

static float relu(float a, float unused)
{
    (void)unused;
    return a > 0 ? a : 0;
}

static void elementwise(float (*compute)(float, float), const value *a, const value *b,
                        onnxsize_string name)
{
    require(a && b, "an input is missing for ", name);
    value *y = define(name, a->rows == 1 ? b->rows : a->rows,
                      a->columns == 1 ? b->columns : a->columns, NULL);
    require(spreads_over(b, y), "the shapes do not agree for ", name);
    for (size_t row = 0; row < y->rows; row++)
        for (size_t column = 0; column < y->columns; column++)
            y->computed[row * y->columns + column] =
                compute(element(a, row, column), element(b, row, column));
}

/* MatMul is a Gemm with no attributes and no `c`. The weight `b` is read in order. */
static void gemm(const onnxsize_part *node, const value *a, const value *b, const value *c,
                 onnxsize_string name)
{
    require(a && b, "an input is missing for ", name);
    require(!attribute(node, "transA").integer, "transA is not supported, for ", name);
    const int transposed = attribute(node, "transB").integer != 0;
    value *y = define(name, a->rows, transposed ? b->rows : b->columns, NULL);
    require(a->columns == (transposed ? b->columns : b->rows) && (!c || spreads_over(c, y)),
            "the shapes do not agree for ", name);
    const float alpha = factor(node, "alpha");
    const float beta = factor(node, "beta");
    for (size_t row = 0; row < y->rows; row++) {
        const float *in = a->data + row * a->columns;
        float *out = y->computed + row * y->columns;
        for (size_t i = 0; i < b->rows; i++)
            for (size_t j = 0; j < b->columns; j++)
                out[transposed ? i : j] += in[transposed ? j : i] * b->data[i * b->columns + j];
        for (size_t column = 0; column < y->columns; column++)
            out[column] = alpha * out[column] + (c ? beta * element(c, row, column) : 0);
    }
}

static void run_node(const onnxsize_part *node)
{
    const value *in[3] = {NULL, NULL, NULL};
    onnxsize_part part = unset;
    for (int i = 0; i < 3 && onnxsize_graph_next(reader, node, ONNXSIZE_PART_INPUT, &part); i++) {
        in[i] = part.name.size ? look_up(part.name) : NULL;
        require(in[i] || !part.name.size, "nothing has computed ", part.name);
    }
    require(onnxsize_graph_find(reader, node, ONNXSIZE_PART_OUTPUT, NULL, &part),
            "there is no output of a ", node->op_type);
    const onnxsize_string op = node->domain.size ? nothing : node->op_type;
    if (IS(op, "Constant") && attribute(node, "value").kind)
        load_weight(part.name, attribute(node, "value").index);
    else if (IS(op, "MatMul") || IS(op, "Gemm"))
        gemm(node, in[0], in[1], in[2], part.name);
    else if (IS(op, "Add"))
        elementwise(add, in[0], in[1], part.name);
    else if (IS(op, "Mul"))
        elementwise(multiply, in[0], in[1], part.name);
    else if (IS(op, "Relu"))
        elementwise(relu, in[0], in[0], part.name);
    else
        require(0, "this operator is not supported: ", node->op_type);
}

/* ---- The whole job -------------------------------------------------------------------------- */

static void print(onnxsize_string name)
{
    const value *y = look_up(name);
    require(y != NULL, "nothing has computed ", name);
    for (size_t i = 0; i < y->rows * y->columns; i++)
        printf("%.9g%c", (double)y->data[i], (i + 1) % y->columns ? ' ' : '\n');
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: runtime MODEL < NUMBERS", nothing);
    check(onnxsize_model_open_file(argv[1], NULL, &model, &error));
    check(onnxsize_graph_open(model, &reader, &error));

    onnxsize_part graph = unset;
    onnxsize_part part = unset;
    require(onnxsize_graph_next(reader, NULL, ONNXSIZE_PART_GRAPH, &graph), "no graph", nothing);
    while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_TENSOR, &part))
        load_weight(part.name, part.index);
    while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_INPUT, &part))
        if (!look_up(part.name))
            read_input(&part);
    while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_NODE, &part))
        run_node(&part);
    while (onnxsize_graph_next(reader, &graph, ONNXSIZE_PART_OUTPUT, &part))
        print(part.name);
    check(onnxsize_graph_status(reader, &error));
    (void)fprintf(stderr, "%u weights, %u of them copied\n", weights, weights_copied);

    while (values) {
        value *next = values->next;
        free(values);
        values = next;
    }
    onnxsize_graph_free(reader);
    onnxsize_model_free(model);
    return 0;
}
