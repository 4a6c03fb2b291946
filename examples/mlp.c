/* Builds a small neural network with no protobuf library, and saves it without copying a weight.
 *
 *     mlp OUT.onnx [HIDDEN]
 *
 * From about 1,050,000 hidden units on, the weights pass 2 GiB and move to OUT.onnx.data. */
#include <onnxsize.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEATURES = 256, DEFAULT_HIDDEN = 64, IR_VERSION = 10, OPSET = 21 };

/* Stands in for training. Returns the place after the last weight. */
static float *invent(float *weights, int64_t count)
{
    enum { PERIOD = 251, MIDDLE = PERIOD / 2, SCALE = 1024 };
    for (int64_t i = 0; i < count; i++)
        weights[i] = (float)(i % PERIOD - MIDDLE) / (float)SCALE;
    return weights + count;
}

/* Adds out = in * weight' + bias. The model borrows the weights. Returns the place after them. */
static float *add_layer(onnxsize_builder *builder, const char *const inputs[3], const char *output,
                        int64_t fan_in, int64_t fan_out, float *weights)
{
    const int64_t dims[] = {fan_out, fan_in};
    float *bias = invent(weights, fan_out * fan_in);
    onnxsize_payload payload = {.struct_size = sizeof payload,
                                .type = ONNXSIZE_TYPE_FLOAT,
                                .rank = 2,
                                .dims = dims,
                                .data = weights};
    onnxsize_builder_tensor(builder, inputs[1], &payload);
    payload.rank = 1;
    payload.data = bias;
    onnxsize_builder_tensor(builder, inputs[2], &payload);

    onnxsize_builder_begin_node(builder, "Gemm", inputs, 3, &output, 1);
    onnxsize_builder_begin_attribute(builder, "transB", ONNXSIZE_ATTRIBUTE_INT);
    onnxsize_builder_ints(builder, (const int64_t[]){1}, 1);
    onnxsize_builder_end(builder);
    onnxsize_builder_end(builder);
    return invent(bias, fan_out);
}

/* No call here needs a check: the first error sticks, and onnxsize_builder_finish returns it. */
static void describe(onnxsize_builder *builder, int64_t hidden, float *weights)
{
    onnxsize_builder_text(builder, ONNXSIZE_TEXT_PRODUCER_NAME, "mlp");
    onnxsize_builder_opset(builder, "", OPSET);
    onnxsize_builder_begin_graph(builder, "mlp");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_INPUT, "x", "float[batch,256]");
    onnxsize_builder_value(builder, ONNXSIZE_VALUE_OUTPUT, "y", "float[batch,256]");

    weights = add_layer(builder, (const char *[]){"x", "w1", "b1"}, "h", FEATURES, hidden, weights);
    onnxsize_builder_begin_node(builder, "Relu", (const char *[]){"h"}, 1, (const char *[]){"a"},
                                1);
    onnxsize_builder_end(builder);
    add_layer(builder, (const char *[]){"a", "w2", "b2"}, "y", hidden, FEATURES, weights);
    onnxsize_builder_end(builder);
}

int main(int argc, char **argv)
{
    const int64_t hidden = argc == 3 ? strtoimax(argv[2], NULL, 0) : DEFAULT_HIDDEN;
    if (argc < 2 || argc > 3 || hidden < 1 || hidden > INT32_MAX) {
        (void)fprintf(stderr, "usage: mlp OUT.onnx [HIDDEN]\n");
        return 2;
    }
    float *weights = calloc((size_t)hidden + 1, (2 * FEATURES + 1) * sizeof *weights);
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;
    onnxsize_error error = {.message = "out of memory"};

    int failed = !weights || onnxsize_builder_create(IR_VERSION, NULL, &builder, &error);
    if (!failed) {
        describe(builder, hidden, weights);
        failed = onnxsize_builder_finish(builder, &model, &error) ||
                 onnxsize_model_save(model, argv[1], NULL, NULL, NULL, &error);
    }
    if (failed)
        (void)fprintf(stderr, "mlp: %s\n", error.message);

    onnxsize_model_free(model);
    onnxsize_builder_free(builder);
    free(weights);
    return failed;
}
