/* Paths in fixed buffers, so that working with them never allocates. */
#include "platform/path.h"

#include "base/arith.h"

/* Bytes of a path that a phrase has room for, with its quotes and some escapes. */
enum { LONGEST_SHOWN_PATH = 180 };

static bool is_slash(char c)
{
    return c == '/' || (ONS_WINDOWS && c == '\\');
}

const char *ons_path_add(ons_path *path, ons_text text)
{
    const size_t used = strlen(path->text);
    const size_t size = ons_clamp(text.size, ONS_PATH_TOO_LONG - used);
    memcpy(path->text + used, text.data, size);
    path->text[used + size] = '\0';
    return path->text;
}

const char *ons_path_set(ons_path *path, ons_text text)
{
    path->text[0] = '\0';
    return ons_path_add(path, text);
}

const char *ons_path_join(ons_path *path, const char *folder, const char *name)
{
    const ons_text start = ons_text_of(folder);
    ons_path_set(path, start);
    if (start.size && !is_slash(folder[start.size - 1]))
        ons_path_add(path, ons_text_of("/"));
    return ons_path_add(path, ons_text_of(name));
}

/* Where the part that ends at `end` begins. */
static size_t part_start(const char *path, size_t end)
{
    while (end && !is_slash(path[end - 1]) && !(ONS_WINDOWS && end == 2 && path[1] == ':'))
        end--;
    return end;
}

const char *ons_path_name(const char *path)
{
    return path + part_start(path, strlen(path));
}

static const char *folder_before(ons_path *folder, const char *path, size_t start)
{
    return ons_path_set(folder, start ? (ons_text){path, start} : ons_text_of("."));
}

const char *ons_path_folder(ons_path *folder, const char *path)
{
    return folder_before(folder, path, part_start(path, strlen(path)));
}

int ons_path_entry(const char *path, ons_path *entry)
{
    ons_path real;
    for (size_t start = strlen(path);; start--) {
        start = part_start(path, start);
        const int code = ons_sys_real_path(folder_before(entry, path, start), &real);
        if (!code)
            ons_path_join(entry, real.text, path + start);
        if (code != ENOENT || !start)
            return code;
    }
}

onnxsize_status ons_path_real_folder(const char *folder, ons_path *real, onnxsize_error *error)
{
    ons_stat found;
    int code = ons_sys_real_path(*folder ? folder : ".", real);
    if (!code)
        code = ons_sys_stat(real->text, true, &found);
    if (!code && found.kind != ONS_FOLDER)
        code = ENOTDIR;
    return ons_path_status(code, "use the folder", folder, error);
}

bool ons_path_is_under(const char *path, const char *folder)
{
    const size_t size = strlen(folder);
    return size && !strncmp(path, folder, size) && (folder[size - 1] == '/' || path[size] == '/');
}

int ons_path_look(const char *path, bool follow, ons_stat *stat)
{
    const int code = ons_sys_stat(path, follow, stat);
    return code == ENOENT || code == ENOTDIR || (follow && code == ELOOP) ? 0 : code;
}

ons_phrase ons_path_quote(const char *path)
{
    const size_t size = strlen(path);
    if (size <= LONGEST_SHOWN_PATH)
        return ons_quote((ons_text){path, size});
    const char *tail = path + size - LONGEST_SHOWN_PATH;
    while (((uint8_t)*tail & 0xc0) == 0x80)
        tail++;
    char shown[sizeof "..." + LONGEST_SHOWN_PATH] = "...";
    memcpy(shown + strlen(shown), tail, strlen(tail) + 1);
    return ons_quote(ons_text_of(shown));
}

void ons_path_error(int code, const char *verb, const char *path, onnxsize_error *error)
{
    ons_error_system(error, code, ONS_QUOTE_PATH(path));
    ons_error_prefix(error, "cannot %s ", verb);
    if (error && code == ENOENT)
        error->status = ONNXSIZE_ERROR_NOT_FOUND;
}
