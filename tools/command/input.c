/* Opening a model of the command line, from a path or a pipe, and listing the files it needs. */
#include "input.h"

#include <stdlib.h>

enum { COPY_BYTES = 256 * 1024 }; /* more than a pipe gives in one read */

/* The library reads at any offset, and a model can be larger than memory: so a pipe is first
 * copied to a file. */
static bool copy_to_temporary(job *work, input *in, uint64_t *total)
{
    static char buffer[COPY_BYTES];
    int code = system_temporary(&in->file);
    for (size_t size = sizeof buffer; !code; *total += size, size = sizeof buffer) {
        code = system_read(system_standard(SYSTEM_INPUT), buffer, &size);
        if (code)
            return job_set_error(work, ONNXSIZE_ERROR_IO, "cannot read standard input", code);
        if (!size)
            return true;
        code = system_write(in->file, buffer, size);
    }
    return job_set_error(work, ONNXSIZE_ERROR_IO,
                         "cannot copy standard input to a temporary file (give the model's path "
                         "instead, or set TMPDIR, on Windows TMP, to a folder with room)",
                         code);
}

static int32_t read_input(void *user, uint64_t offset, void *buffer, size_t *size)
{
    return system_read_at(((input *)user)->file, offset, buffer, size);
}

static bool open_standard_input(job *work, input *in)
{
    onnxsize_source source = {.struct_size = sizeof source,
                              .flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO |
                                       ONNXSIZE_SOURCE_CHEAP,
                              .name = in->name,
                              .read = read_input,
                              .user = in};
    in->file = system_standard(SYSTEM_INPUT);
    if (!system_is_whole_file(in->file, &source.size) && !copy_to_temporary(work, in, &source.size))
        return false;
    return !onnxsize_model_open(&source, &work->asked.open, &in->model, &work->error);
}

/* With several models, a single --data is for those that lack a file. If it overruled the files
 * that a model has, diff could read one file for both models and call them the same. */
static bool choose_data(job *work, input *in, size_t position)
{
    const request *asked = &work->asked;
    if (asked->data.count > 1 || (asked->data.count && !asked->several)) {
        in->data = asked->data.items[position];
    } else if (asked->data.count) {
        if (!input_list_files(work, in, true))
            return false;
        if (in->file_count < onnxsize_model_file_count(in->model))
            in->data = asked->data.items[0];
        for (size_t i = 0; i < in->file_count; i++)
            if (in->files[i].size == ONNXSIZE_NONE)
                in->data = asked->data.items[0];
    }
    work->data_used |= in->data != NULL;
    return true;
}

bool input_open(job *work, size_t position, input *in)
{
    const request *asked = &work->asked;
    const char *path = asked->models.items[position];
    bool piped = is_dash(path);
    *in = (input){.name = piped ? "standard input" : path, .path = piped ? NULL : path};
    if (piped ? !open_standard_input(work, in)
              : onnxsize_model_open_file(path, &asked->open, &in->model, &work->error))
        return false;
    if (!piped && asked->allowed_folder &&
        onnxsize_model_set_folder(in->model, NULL, asked->allowed_folder, &work->error))
        return false;
    return choose_data(work, in, position) &&
           (!in->data ||
            !onnxsize_model_set_folder(in->model, in->data, asked->allowed_folder, &work->error));
}

bool input_list_files(job *work, input *in, bool with_sizes)
{
    size_t count = (size_t)onnxsize_model_file_count(in->model);
    uint64_t *used = calloc(2 * count + 1, sizeof *used);
    free(in->files);
    in->files = calloc(count + 1, sizeof *in->files);
    in->file_count = 0;
    if (!used || !in->files) {
        free(used);
        return job_no_memory(work);
    }
    uint64_t *sizes = with_sizes ? used + count : NULL;
    bool ok = !onnxsize_model_file_usage(in->model, used, sizes, &work->error);
    for (size_t i = 0; ok && i < count; i++) {
        needed_file *next = &in->files[in->file_count];
        *next = (needed_file){.file.struct_size = sizeof next->file,
                              .used = used[i],
                              .size = sizes ? sizes[i] : ONNXSIZE_NONE};
        in->file_count += !onnxsize_model_file(in->model, i, &next->file, NULL);
    }
    free(used);
    return ok;
}

void input_close(input *in)
{
    free(in->files);
    onnxsize_model_free(in->model);
}
