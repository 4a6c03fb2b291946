/* Opening the model, from a path or a pipe, and telling the user what went wrong. */
#include "job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPOOL_BYTES = 256 * 1024 }; /* more than a pipe gives in one read */

const char *job_model_name(const job *work)
{
    return is_pipe(work->asked.model) ? "standard input" : work->asked.model;
}

bool job_set_error(job *work, onnxsize_status status, const char *what, int code)
{
    work->error.status = status;
    work->error.code = code;
    (void)snprintf(work->error.message, sizeof work->error.message, "%s: %s", what, strerror(code));
    return false;
}

/* ---- Opening -------------------------------------------------------------------------------- */

/* The library reads at any offset, and a model can be larger than memory: so a pipe is first
 * copied to a file. */
static bool spool(job *work, uint64_t *total)
{
    static char buffer[SPOOL_BYTES];
    int code = system_temporary(&work->input);
    for (size_t size = sizeof buffer; !code; *total += size, size = sizeof buffer) {
        code = system_read(system_standard(SYSTEM_INPUT), buffer, &size);
        if (code)
            return job_set_error(work, ONNXSIZE_ERROR_IO, "cannot read standard input", code);
        if (!size)
            return true;
        code = system_write(work->input, buffer, size);
    }
    return job_set_error(work, ONNXSIZE_ERROR_IO,
                         "cannot copy standard input to a temporary file (give the model's path "
                         "instead, or set TMPDIR, on Windows TMP, to a folder with room)",
                         code);
}

static int32_t read_input(void *user, uint64_t offset, void *buffer, size_t *size)
{
    return system_read_at(((job *)user)->input, offset, buffer, size);
}

static bool open_input(job *work)
{
    onnxsize_source source = {.struct_size = sizeof source,
                              .flags = ONNXSIZE_SOURCE_THREAD_SAFE | ONNXSIZE_SOURCE_ERRNO,
                              .name = job_model_name(work),
                              .read = read_input,
                              .user = work};
    work->input = system_standard(SYSTEM_INPUT);
    if (!system_is_whole_file(work->input, &source.size) && !spool(work, &source.size))
        return false;
    return !onnxsize_model_open(&source, &work->asked.open, &work->model, &work->error);
}

bool job_open(job *work)
{
    const request *asked = &work->asked;
    if (is_pipe(asked->model))
        return open_input(work);
    if (onnxsize_model_open_file(asked->model, &asked->open, &work->model, &work->error))
        return false;
    return !asked->allowed_folder ||
           !onnxsize_model_set_folder(work->model, NULL, asked->allowed_folder, &work->error);
}

void job_close(job *work)
{
    onnxsize_model_free(work->model);
    while (work->notes) {
        note *next = work->notes->next;
        free(work->notes);
        work->notes = next;
    }
}

/* ---- Messages ------------------------------------------------------------------------------- */

/* The library names its options and functions as a program spells them. */
static const struct {
    const char *library;
    const char *command;
} wordings[] = {{"last_resort", "--last-resort"},
                {"keep_refs", "--keep-refs"},
                {"shard_size", "--shard-size"},
                {"max_depth", "--max-depth"},
                {"max_tensors", "--max-tensors"},
                {"max_location", "--max-location"},
                {"external is ", "--external is "},
                {"value of align", "value of --align"},
                {"another location", "another --location"},
                {"allow that folder", "allow that folder with --allow-folder"},
                {"allow the folder", "give --allow-folder the folder"},
                {"`save`", "`onnxsize save`"},
                {", or give it a folder or a resolver", ""},
                {", or call onnxsize_recover", ""}};

/* What stands in quotes is a name or a path, and stays as it is. */
static void print_reworded(printer *out, const char *message)
{
    const char *printed = message;
    bool quoted = false;
    for (const char *at = message; *at; at++) {
        quoted ^= *at == '"';
        bool starts_word = at == message || at[-1] == ' ' || *at == ',';
        for (size_t i = 0; starts_word && !quoted && at >= printed && i < LENGTH(wordings); i++) {
            const char *words = wordings[i].library;
            if (strncmp(at, words, strlen(words)) != 0)
                continue;
            print_text_bytes(out, printed, (size_t)(at - printed));
            print(out, wordings[i].command);
            printed = at + strlen(words);
        }
    }
    print_text(out, printed);
}

void print_message(printer *out, int32_t severity, const char *message)
{
    bool is_error = severity == ONNXSIZE_SEVERITY_ERROR;
    print_styled(out, is_error ? BAD : CAUTION, is_error ? "error: " : "warning: ");
    print_reworded(out, message);
    print(out, "\n");
}

int job_fail(job *work)
{
    progress_erase(&work->bar);
    print_message(&work->errors, ONNXSIZE_SEVERITY_ERROR, work->error.message);
    return work->error.status == ONNXSIZE_ERROR_ARGUMENT ? STATUS_USAGE : STATUS_FAILED;
}

int32_t job_note(void *user, int32_t severity, const char *message)
{
    job *work = user;
    size_t size = strlen(message) + 1;
    note *added = malloc(sizeof *added + size);
    if (!added)
        return ENOMEM;
    added->next = NULL;
    added->severity = severity;
    memcpy(added->text, message, size);
    *(work->last_note ? &work->last_note->next : &work->notes) = added;
    work->last_note = added;
    return 0;
}

int32_t job_warn(void *user, int32_t severity, const char *message)
{
    job *work = user;
    if (work->asked.verbosity != QUIET) {
        progress_erase(&work->bar);
        print_message(&work->errors, severity, message);
        printer_flush(&work->errors);
    }
    return work->asked.flags & WANTS_JSON ? job_note(work, severity, message) : 0;
}

/* ---- Shared parts of the output ------------------------------------------------------------- */

static int print_measured(printer *out, const char *text)
{
    if (out)
        print(out, text);
    return (int)strlen(text);
}

/* A type that is newer than the library goes by its number. */
static phrase type_phrase(int32_t type)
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
    int width = print_measured(out, type_phrase(tensor->type).text);
    width += print_measured(out, "[");
    for (uint64_t i = 0; i < tensor->rank && i < MAX_DIMS_SHOWN; i++) {
        width += print_measured(out, i ? "," : "");
        width += print_measured(out, dim_phrase(tensor->dims[i]).text);
    }
    return width + print_measured(out, tensor->rank > MAX_DIMS_SHOWN ? ",...]" : "]");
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

void print_json_file(printer *out, const onnxsize_file *file)
{
    print(out, "{\"name\": ");
    print_json(out, file->name);
    print_json_count(out, "bytes", file->bytes);
    print(out, "}");
}

void print_json_warnings(job *work)
{
    printer *out = &work->out;
    uint64_t count = 0;
    print(out, ",\n  \"warnings\": [");
    for (const note *warning = work->notes; warning; warning = warning->next) {
        print_json_item(out, count++);
        print_json(out, warning->text);
    }
    print_json_list_end(out, count);
    print(out, "\n}\n");
}
