/* Tensors and files as every subcommand prints them, in text and in JSON. */
#include "describe.h"

#include <stdio.h>
#include <string.h>

onnxsize_tensor tensor_at(const onnxsize_model *model, uint64_t index)
{
    onnxsize_tensor tensor = {.struct_size = sizeof tensor};
    (void)onnxsize_model_tensor(model, index, &tensor, NULL);
    return tensor;
}

/* Returns the width of `text`, and prints it unless `out` is NULL. */
static int print_counted(printer *out, const char *text)
{
    if (out)
        print(out, text);
    return (int)strlen(text);
}

phrase type_phrase(int32_t type)
{
    const char *name = onnxsize_name(ONNXSIZE_NAMES_TYPE, type);
    phrase result = {{0}};
    if (name)
        strncpy(result.text, name, sizeof result.text - 1);
    else
        (void)snprintf(result.text, sizeof result.text, "%ld", (long)type);
    return result;
}

static phrase dim_phrase(int64_t dim)
{
    phrase result = {{0}};
    size_t start = sizeof result.text - 1;
    uint64_t rest = dim < 0 ? 0 - (uint64_t)dim : (uint64_t)dim;
    do
        result.text[--start] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (dim < 0)
        result.text[--start] = '-';
    memmove(result.text, result.text + start, sizeof result.text - start);
    return result;
}

int print_type(printer *out, const onnxsize_tensor *tensor)
{
    enum { MAX_DIMS_SHOWN = 16 }; /* a file can claim any rank */
    int width = print_counted(out, type_phrase(tensor->type).text);
    width += print_counted(out, "[");
    for (uint64_t i = 0; i < tensor->rank && i < MAX_DIMS_SHOWN; i++) {
        width += print_counted(out, i ? "," : "");
        width += print_counted(out, dim_phrase(tensor->dims[i]).text);
    }
    return width + print_counted(out, tensor->rank > MAX_DIMS_SHOWN ? ",...]" : "]");
}

void print_tensor_name(printer *out, const onnxsize_tensor *tensor)
{
    if (tensor->name_size)
        print_text_bytes(out, tensor->name, (size_t)tensor->name_size);
    else
        print_styled(out, DIM, "(no name)");
    if (!*tensor->path || strcmp(tensor->path, "graph") == 0)
        return;
    print_style(out, DIM);
    print(out, "  in ");
    print_text(out, tensor->path);
    print_style(out, PLAIN);
}

void print_json_tensor(printer *out, const onnxsize_tensor *tensor)
{
    print(out, "{\"name\": ");
    print_json_bytes(out, tensor->name, (size_t)tensor->name_size);
    print_json_count(out, "bytes", tensor->bytes);
    print_json_count(out, "index", tensor->index);
    print_json_member(out, "path", tensor->path);
    print_json_member(out, "kind", onnxsize_name(ONNXSIZE_NAMES_KIND, tensor->kind));
    print_json_member(out, "type", type_phrase(tensor->type).text);
    print(out, ", \"shape\": [");
    for (uint64_t i = 0; i < tensor->rank; i++) {
        print(out, i ? ", " : "");
        print(out, dim_phrase(tensor->dims[i]).text);
    }
    print(out, "]");
}

void print_file_name(printer *out, const onnxsize_file *file)
{
    print_text(out, file->name);
    if (file->kind == ONNXSIZE_FILE_SIDE)
        print_styled(out, DIM, "  (a side file, which a node names)");
}

void print_json_file(printer *out, const onnxsize_file *file)
{
    print(out, "{\"name\": ");
    print_json(out, file->name);
    print_json_count(out, "bytes", file->bytes);
    print_json_member(out, "kind", onnxsize_name(ONNXSIZE_NAMES_FILE, (int32_t)file->kind));
}

void print_web_count(printer *out, uint64_t data_files)
{
    print(out, "For transformers.js, set use_external_data_format to ");
    print_number(out, data_files);
    print(out, ".\n");
}

void print_json_web_count(printer *out, uint64_t data_files)
{
    print(out, ",\n  \"use_external_data_format\": ");
    print_number(out, data_files);
}
