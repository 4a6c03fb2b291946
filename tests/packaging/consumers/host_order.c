/* Builds and streams numbers that lie in the host's byte order, through every kind of payload.
 * Writes built.onnx and streamed.pb, whose bytes must not depend on the host. */
#include <onnxsize.h>

#include <stdio.h>
#include <string.h>

enum { ROWS = 40, COLUMNS = 50, COUNT = ROWS * COLUMNS, ODD_CHUNK = 7 };

static const int64_t dims[] = {ROWS, COLUMNS};
static uint16_t shorts[COUNT];
static float floats[2 * COUNT];
static int64_t longs[COUNT], longs_again[COUNT];
static double doubles[COUNT];
static uint8_t big_endian[COUNT][2], nibbles[COUNT];

static void fill(void)
{
    for (int i = 0; i < COUNT; i++) {
        shorts[i] = (uint16_t)i;
        floats[i] = (float)i;
        floats[COUNT + i] = (float)(COUNT + i);
        longs[i] = i * INT64_C(-4294967311);
        doubles[i] = i / 8.0;
        big_endian[i][0] = (uint8_t)(i >> 8);
        big_endian[i][1] = (uint8_t)i;
        nibbles[i] = (uint8_t)(i % 16);
    }
}

static int32_t read_doubles(void *user, uint64_t offset, void *buffer, size_t *size)
{
    *size = *size < ODD_CHUNK ? *size : ODD_CHUNK;
    memcpy(buffer, (const char *)user + offset, *size);
    return 0;
}

static onnxsize_payload matrix(int32_t type, const void *data, uint32_t flags)
{
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .flags = flags,
                              .type = type,
                              .rank = 2,
                              .dims = dims,
                              .data = data};
}

static void add(onnxsize_builder *builder, const char *name, onnxsize_payload payload)
{
    onnxsize_builder_tensor(builder, name, &payload);
}

static void describe(onnxsize_builder *builder)
{
    const int64_t strides[] = {sizeof *floats, ROWS * sizeof *floats};
    onnxsize_payload transposed = matrix(ONNXSIZE_TYPE_FLOAT, floats, 0);
    transposed.strides = strides;
    onnxsize_payload called = matrix(ONNXSIZE_TYPE_DOUBLE, NULL, 0);
    called.read = read_doubles;
    called.user = doubles;

    onnxsize_builder_opset(builder, "", 21);
    onnxsize_builder_begin_graph(builder, "numbers");
    add(builder, "shorts", matrix(ONNXSIZE_TYPE_UINT16, shorts, 0));
    add(builder, "complex", matrix(ONNXSIZE_TYPE_COMPLEX64, floats, 0));
    add(builder, "transposed", transposed);
    add(builder, "called", called);
    add(builder, "big", matrix(ONNXSIZE_TYPE_UINT16, big_endian, ONNXSIZE_PAYLOAD_BIG_ENDIAN));
    add(builder, "nibbles", matrix(ONNXSIZE_TYPE_UINT4, nibbles, ONNXSIZE_PAYLOAD_UNPACKED));
    add(builder, "bound", matrix(ONNXSIZE_TYPE_INT64, NULL, 0));
    onnxsize_builder_begin_node(builder, "Lists", NULL, 0, NULL, 0);
    onnxsize_builder_begin_attribute(builder, "floats", ONNXSIZE_ATTRIBUTE_FLOATS);
    onnxsize_builder_floats(builder, floats, ROWS);
    onnxsize_builder_end(builder);
    onnxsize_builder_begin_attribute(builder, "ints", ONNXSIZE_ATTRIBUTE_INTS);
    onnxsize_builder_ints(builder, longs, ROWS);
    onnxsize_builder_end(builder);
    onnxsize_builder_end(builder);
    onnxsize_builder_end(builder);
}

static int build(onnxsize_error *error)
{
    const onnxsize_payload bound = matrix(ONNXSIZE_TYPE_INT64, longs, 0);
    onnxsize_builder *builder = NULL;
    onnxsize_model *model = NULL;
    if (onnxsize_builder_create(10, NULL, &builder, error))
        return 1;
    describe(builder);
    const int failed = onnxsize_builder_finish(builder, &model, error) ||
                       onnxsize_model_bind(model, "bound", &bound, error) ||
                       onnxsize_model_save(model, "built.onnx", NULL, NULL, NULL, error);
    onnxsize_model_free(model);
    onnxsize_builder_free(builder);
    return failed;
}

static int32_t write_file(void *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) != size;
}

static int32_t read_file(void *file, uint64_t offset, void *buffer, size_t *size)
{
    (void)offset;
    *size = fread(buffer, 1, *size, file);
    return 0;
}

static int32_t reserve(void *user, const onnxsize_tensor *tensor, void **data)
{
    (void)user;
    *data = longs_again;
    return tensor->bytes != sizeof longs_again;
}

/* Chunks end inside elements, both ways. */
static int stream(onnxsize_error *error)
{
    const onnxsize_payload payload = matrix(ONNXSIZE_TYPE_INT64, longs, 0);
    onnxsize_write_options options;
    onnxsize_write_options_init(&options, sizeof options);
    options.chunk_size = ODD_CHUNK;
    FILE *file = fopen("streamed.pb", "w+b");
    if (!file)
        return 1;
    const int failed =
        onnxsize_stream_write_proto("longs", &payload, write_file, file, &options, error) ||
        fseek(file, 0, SEEK_SET) ||
        onnxsize_stream_read_proto(ONNXSIZE_NONE, reserve, read_file, file, &options, error);
    return fclose(file) || failed || memcmp(longs, longs_again, sizeof longs) != 0;
}

int main(void)
{
    onnxsize_error error = {0};
    fill();
    const int failed = build(&error) || stream(&error);
    fputs(error.message, stderr);
    return failed;
}
