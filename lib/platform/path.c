/* Paths in fixed buffers, so that working with them never allocates. */
#include "platform/path.h"

#include "base/arith.h"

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

const char *ons_path_prefix(ons_path *path, const char *folder)
{
    const size_t size = ons_clamp(strlen(folder), ONS_PATH_TOO_LONG - 1);
    const size_t start = size + (size && !is_slash(folder[size - 1]));
    const size_t kept = ons_clamp(strlen(path->text), ONS_PATH_TOO_LONG - start);
    memmove(path->text + start, path->text, kept);
    path->text[start + kept] = '\0';
    memcpy(path->text, folder, size);
    if (start > size)
        path->text[size] = '/';
    return path->text;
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
    char *text = entry->text;
    if (path != text)
        ons_path_set(entry, ons_text_of(path));
    if (strlen(text) == ONS_PATH_TOO_LONG)
        return ENAMETOOLONG;
    ons_path real;
    for (size_t start = strlen(text);; start--) {
        start = part_start(text, start);
        const char first = text[start];
        text[start] = '\0';
        const int code = ons_sys_real_path(start ? text : ".", &real);
        text[start] = first;
        if (!code) {
            memmove(text, text + start, strlen(text + start) + 1);
            ons_path_prefix(entry, real.text);
        }
        if (code != ENOENT || !start)
            return code;
    }
}

bool ons_path_find_folder(ons_path *path, size_t from,
                          bool (*test)(const char *folder, const void *user), const void *user)
{
    for (char *slash = path->text + from; *slash && (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        if (test(path->text, user))
            return true;
        *slash = '/';
    }
    return false;
}

bool ons_path_is_link(const char *path)
{
    ons_stat found;
    return !ons_sys_stat(path, false, &found) && found.kind == ONS_LINK;
}

static bool is_linked_folder(const char *folder, const void *user)
{
    (void)user;
    return ons_path_is_link(folder);
}

bool ons_path_has_linked_folder(ons_path *path, size_t from)
{
    return ons_path_find_folder(path, from, is_linked_folder, NULL);
}

bool ons_is_unreachable(int code)
{
    return code == EACCES || code == EPERM || code == ENAMETOOLONG || code == EINVAL ||
           code == EILSEQ || code == ENOTDIR;
}

bool ons_is_hidden_from_us(int code)
{
#ifdef ENOTCAPABLE
    if (code == ENOTCAPABLE)
        return true;
#endif
    return ons_is_unreachable(code) || code == ENOSYS || code == ENOTSUP;
}

int ons_write_all(ons_handle handle, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0, part = 0; done < size; done += part) {
        part = size - done;
        const int code = ons_sys_write(handle, offset + done, (const char *)bytes + done, &part);
        if (code && code != EINTR)
            return code;
    }
    return 0;
}

bool ons_is_same_file(const ons_stat *a, const ons_stat *b)
{
    return a->kind != ONS_ABSENT && a->kind == b->kind &&
           !memcmp(a->identity, b->identity, sizeof a->identity);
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

onnxsize_status ons_path_status(int code, const char *verb, const char *path, onnxsize_error *error)
{
    if (!code)
        return ONNXSIZE_OK;
    const onnxsize_status status = code == ENOENT ? ONNXSIZE_ERROR_NOT_FOUND : ONNXSIZE_ERROR_IO;
    ons_error_set(error, status, "cannot %s %s: %s", verb, ONS_PATH(path), strerror(code));
    if (error)
        error->code = code;
    return status;
}

onnxsize_status ons_path_examine(const char *path, bool follow, ons_stat *stat,
                                 onnxsize_error *error)
{
    return ons_path_status(ons_path_look(path, follow, stat), "examine", path, error);
}
