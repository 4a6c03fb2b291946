/* Paths, and errors about them. A function that fills an ons_path returns its text. */
#ifndef ONS_PLATFORM_PATH_H
#define ONS_PLATFORM_PATH_H

#include "base/error.h"
#include "platform/system.h"

/* Each cuts what does not fit, which leaves a path that every system call refuses. */
const char *ons_path_set(ons_path *path, ons_text text);
const char *ons_path_add(ons_path *path, ons_text text);
const char *ons_path_join(ons_path *path, const char *folder, const char *name);

/* Makes `path`, which is relative, a path in `folder`. */
const char *ons_path_prefix(ons_path *path, const char *folder);

/* The last part of a path, and the folder before it ("." if there is none). */
const char *ons_path_name(const char *path);
const char *ons_path_folder(ons_path *folder, const char *path);

/* Where a path's entry really is, or would be: links are followed in all but its last part. `path`
 * may be the text of `entry`. */
int ons_path_entry(const char *path, ons_path *entry);

/* The real path of a folder that must exist. */
onnxsize_status ons_path_real_folder(const char *folder, ons_path *real, onnxsize_error *error);

/* Calls `test` with the path of each folder that lies between the first `from` bytes of `path` and
 * its last part, until one gives true. Then `path` is left cut to that folder. */
bool ons_path_find_folder(ons_path *path, size_t from,
                          bool (*test)(const char *folder, const void *user), const void *user);
bool ons_path_has_linked_folder(ons_path *path, size_t from);
bool ons_path_is_link(const char *path);

/* Whether an errno value says that this user cannot follow a path, and not that the system failed.
 */
bool ons_is_unreachable(int code);

/* The same, or that a sandbox or a file system does not offer what was asked. */
bool ons_is_hidden_from_us(int code);

/* As ons_sys_write, but of all the bytes. */
int ons_write_all(ons_handle handle, uint64_t offset, const void *bytes, size_t size);

/* Whether one real path lies below another. Nothing lies below "". */
bool ons_path_is_under(const char *path, const char *folder);

/* As ons_sys_stat, but a path that leads to nothing is ONS_ABSENT and no failure. */
int ons_path_look(const char *path, bool follow, ons_stat *stat);

bool ons_is_same_file(const ons_stat *a, const ons_stat *b);

/* Turns 0 or an errno value into a status, with the message `cannot <verb> "<path>": <reason>`. */
onnxsize_status ons_path_status(int code, const char *verb, const char *path,
                                onnxsize_error *error);

/* As ons_path_look, with a status. */
onnxsize_status ons_path_examine(const char *path, bool follow, ons_stat *stat,
                                 onnxsize_error *error);

#endif
