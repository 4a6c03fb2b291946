/* The rig, and the list of what to free after a test. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_TEXT = 4096 };

test_rig rig;

/* Newest first, which is the order to free them in. */
typedef struct kept {
    struct kept *next;
    capture capture;
    onnxsize_model *model;
    onnxsize_plan *plan;
    onnxsize_reader *reader;
} kept;

static kept *all_kept;

static kept *keep(void)
{
    kept *item = calloc(1, sizeof *item);
    REQUIRE(item);
    item->next = all_kept;
    all_kept = item;
    return item;
}

int rig_set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    rig.allocator = heap_allocator(&rig.heap);
    onnxsize_open_options_init(&rig.open, sizeof rig.open);
    onnxsize_plan_options_init(&rig.plan, sizeof rig.plan);
    onnxsize_write_options_init(&rig.write, sizeof rig.write);
    rig.open.allocator = &rig.allocator;
    rig.open.resolve = folder_resolve;
    rig.open.close = folder_close;
    rig.open.user = &rig.files;
    rig.write.allocator = &rig.allocator;
    return 0;
}

int rig_tear_down(void **state)
{
    (void)state;
    while (all_kept) {
        kept *item = all_kept;
        all_kept = item->next;
        onnxsize_reader_free(item->reader);
        onnxsize_plan_free(item->plan);
        onnxsize_model_free(item->model);
        message_free(&item->capture.bytes);
        free(item);
    }
    assert_int_equal(rig.heap.blocks, 0);
    assert_int_equal(rig.files.open, 0);
    folder_free(&rig.files);
    return 0;
}

void expect_status(onnxsize_status expected, onnxsize_status actual, const char *file, int line)
{
    if (actual != expected) {
        print_error("status %s, not %s: %s\n", onnxsize_name(ONNXSIZE_NAMES_STATUS, actual),
                    onnxsize_name(ONNXSIZE_NAMES_STATUS, expected),
                    actual ? rig.error.message : "");
        _fail(file, line);
    }
    if (actual && (rig.error.status != actual || !is_showable(rig.error.message))) {
        print_error("the error was not filled in: %s\n", rig.error.message);
        _fail(file, line);
    }
    /* So that the next failure has to set it again. */
    rig.error.status = ONNXSIZE_OK;
}

void expect_words(const char *text, const char *words, const char *file, int line)
{
    if (!strstr(text, words)) {
        print_error("no `%s` in: %s\n", words, text);
        _fail(file, line);
    }
}

void expect_bytes(const message *actual, const message *expected, const char *file, int line)
{
    const size_t common = actual->size < expected->size ? actual->size : expected->size;
    if (common && memcmp(actual->data, expected->data, common) != 0)
        _assert_memory_equal(actual->data, expected->data, common, file, line);
    _assert_int_equal(actual->size, expected->size, file, line);
}

static void write_formatted(message *out, const char *format, va_list arguments)
{
    char text[LONGEST_TEXT];
    const int size = vsnprintf(text, sizeof text, format, arguments);
    REQUIRE(size >= 0 && size < LONGEST_TEXT);
    message_write(out, text);
}

message *wire(const char *format, ...)
{
    message *out = &new_capture()->bytes;
    va_list arguments;
    va_start(arguments, format);
    write_formatted(out, format, arguments);
    va_end(arguments);
    return out;
}

void wire_append(message *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted(out, format, arguments);
    va_end(arguments);
}

void add_file(const char *name, const message *bytes)
{
    message_append(folder_add(&rig.files, name), bytes->data, bytes->size);
}

onnxsize_status try_open(const message *bytes, onnxsize_model **model)
{
    const onnxsize_status status =
        onnxsize_model_open_memory(bytes->data, bytes->size, &rig.open, model, &rig.error);
    assert_true(!status == (*model != NULL));
    keep()->model = *model;
    return status;
}

onnxsize_status try_open_feed(feed *from, onnxsize_model **model)
{
    const onnxsize_source source = feed_source(from);
    const onnxsize_status status = onnxsize_model_open(&source, &rig.open, model, &rig.error);
    assert_true(!status == (*model != NULL));
    keep()->model = *model;
    return status;
}

onnxsize_status try_plan(const onnxsize_model *model, onnxsize_plan **plan)
{
    const onnxsize_status status = onnxsize_plan_create(model, &rig.plan, plan, &rig.error);
    assert_true(!status == (*plan != NULL));
    keep()->plan = *plan;
    return status;
}

onnxsize_model *opened(const message *bytes)
{
    onnxsize_model *model = NULL;
    OK(try_open(bytes, &model));
    return model;
}

onnxsize_model *opened_feed(feed *from)
{
    onnxsize_model *model = NULL;
    OK(try_open_feed(from, &model));
    return model;
}

onnxsize_plan *planned(const onnxsize_model *model)
{
    onnxsize_plan *plan = NULL;
    OK(try_plan(model, &plan));
    return plan;
}

onnxsize_reader *output_reader(const onnxsize_plan *plan, uint64_t output)
{
    kept *item = keep();
    OK(onnxsize_reader_open_output(plan, output, &item->reader, &rig.error));
    return item->reader;
}

onnxsize_reader *tensor_reader(const onnxsize_model *model, uint64_t index)
{
    kept *item = keep();
    OK(onnxsize_reader_open_tensor(model, index, &item->reader, &rig.error));
    return item->reader;
}

onnxsize_sizes sizes_of(const onnxsize_model *model)
{
    onnxsize_sizes sizes = {.struct_size = sizeof sizes};
    OK(onnxsize_model_measure(model, ONNXSIZE_LIMIT, &sizes, &rig.error));
    return sizes;
}

onnxsize_tensor tensor_at(const onnxsize_model *model, uint64_t index)
{
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    OK(onnxsize_model_tensor(model, index, &tensor, &rig.error));
    return tensor;
}

onnxsize_placement placement_at(const onnxsize_plan *plan, uint64_t index)
{
    onnxsize_placement placement = {.struct_size = sizeof placement};
    OK(onnxsize_plan_tensor(plan, index, NULL, &placement, &rig.error));
    return placement;
}

onnxsize_file output_at(const onnxsize_plan *plan, uint64_t output)
{
    onnxsize_file file = {.struct_size = sizeof file};
    OK(onnxsize_plan_output(plan, output, &file, &rig.error));
    return file;
}

capture *new_capture(void)
{
    return &keep()->capture;
}

message *written(const onnxsize_plan *plan, uint64_t output)
{
    capture *out = new_capture();
    OK(onnxsize_plan_write(plan, output, capture_write, out, &rig.write, &rig.error));
    assert_int_equal(out->bytes.size, output_at(plan, output).bytes);
    assert_true(out->largest <= rig.write.chunk_size);
    return &out->bytes;
}

message *pulled(onnxsize_reader *reader, uint64_t offset, size_t size)
{
    message *out = wire("*%u/99", (unsigned)size);
    OK(onnxsize_reader_read(reader, offset, out->data, &out->size, &rig.error));
    return out;
}

message *tensor_bytes(const onnxsize_model *model, uint64_t index)
{
    return pulled(tensor_reader(model, index), 0, (size_t)tensor_at(model, index).bytes + 1);
}

int32_t note_report(void *user, int32_t severity, const char *text)
{
    const char *const parts[] = {onnxsize_name(ONNXSIZE_NAMES_SEVERITY, severity), ": ", text,
                                 "\n"};
    REQUIRE(parts[0] && is_showable(text));
    for (size_t i = 0; i < COUNT(parts); i++)
        message_append(user, parts[i], strlen(parts[i]));
    return 0;
}

const char *as_text(message *notes)
{
    message_append(notes, "", 1);
    notes->size--;
    return (const char *)notes->data;
}

onnxsize_payload payload_of(const message *bytes)
{
    return (onnxsize_payload){.struct_size = sizeof(onnxsize_payload),
                              .flags = ONNXSIZE_PAYLOAD_LITTLE_ENDIAN,
                              .size = bytes->size,
                              .data = bytes->data};
}
