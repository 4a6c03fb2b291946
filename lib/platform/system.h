/* The operating system, as posix.c and windows.c each provide it. Paths are UTF-8. A function that
 * returns an int gives 0 or an errno value, and is repeated if a signal interrupts it. */
#ifndef ONS_PLATFORM_SYSTEM_H
#define ONS_PLATFORM_SYSTEM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
enum { ONS_WINDOWS = 1 };
typedef void *ons_thread_id;
typedef void *ons_mutex; /* an SRWLOCK */
#define ONS_MUTEX_INIT NULL
#else
#include <pthread.h>
enum { ONS_WINDOWS = 0 };
typedef pthread_t ons_thread_id;
typedef pthread_mutex_t ons_mutex;
#define ONS_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#endif

/* Every call refuses a path of this many bytes, so one that was cut to fit never names a file. */
enum { ONS_PATH_TOO_LONG = 4096 };

typedef struct ons_path {
    char text[ONS_PATH_TOO_LONG + 1];
} ons_path;

typedef intptr_t ons_handle;
#define ONS_CLOSED ((ons_handle)-1)

typedef enum ons_entry_kind {
    ONS_ABSENT,
    ONS_REGULAR,
    ONS_FOLDER,
    ONS_LINK,
    ONS_STREAM, /* a pipe or a character device */
    ONS_SPECIAL
} ons_entry_kind;

typedef struct ons_stat {
    ons_entry_kind kind;
    uint32_t links;
    uint64_t identity[2]; /* the volume, and the file on it */
    uint64_t size;
    uint64_t modified;
} ons_stat;

/* After a failure `result` is all zeros. */
int ons_sys_stat(const char *path, bool follow, ons_stat *result);
int ons_sys_stat_open(ons_handle handle, ons_stat *result);

/* The absolute path of something that exists, with '/' and without links. */
int ons_sys_real_path(const char *path, ons_path *real);

typedef enum ons_access {
    ONS_TO_READ,  /* never waits, even for a pipe */
    ONS_TO_WRITE, /* creates the file if need be; others may write it too */
    ONS_TO_STREAM /* an existing pipe or device; waits, and gives EINTR */
} ons_access;

int ons_sys_open(const char *path, ons_access access, ons_handle *handle);

/* Accepts ONS_CLOSED, and leaves it behind. */
int ons_sys_close(ons_handle *handle);

/* Each lowers `*size` to what it moved. A write may give EINTR; at ONS_NEXT it goes to a stream. */
#define ONS_NEXT UINT64_MAX
int ons_sys_read(ons_handle handle, uint64_t offset, void *buffer, size_t *size);
int ons_sys_write(ons_handle handle, uint64_t offset, const void *bytes, size_t *size);

/* Makes a range of `to` share the blocks of a range of `from`, where the file system can. Offsets
 * and size are multiples of ONS_BLOCK_BYTES. After false, the range is still to be written. */
enum { ONS_BLOCK_BYTES = 4096 };
bool ons_sys_clone(ons_handle from, uint64_t from_offset, ons_handle to, uint64_t to_offset,
                   uint64_t size);

/* Sets room aside, where the system can. Fails only if there is none. */
int ons_sys_reserve(ons_handle handle, uint64_t size);

/* Bytes free on a folder's volume, or UINT64_MAX if the system cannot tell. */
uint64_t ons_sys_free_space(const char *folder);

/* Starts a range on its way to the disk, where the system can, so that a sync has little left. */
void ons_sys_start_sync(ons_handle handle, uint64_t offset, uint64_t size);
int ons_sys_sync(ons_handle handle);
int ons_sys_sync_folder(const char *path);

/* Gives the file at `path`, open as `handle`, the permissions of the file at `like`. */
int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like);

/* Replaces `to` in one step. */
int ons_sys_rename(const char *from, const char *to);
int ons_sys_remove(const char *path);
int ons_sys_make_folder(const char *path, bool owner_only);
int ons_sys_remove_folder(const char *path);

/* Calls `visit`, which may remove the entry, with each name until it returns non-zero. */
int ons_sys_list(const char *folder, int (*visit)(void *user, const char *name), void *user);

/* Creates and locks a file, until ons_sys_unlock removes it or the process ends. EBUSY if another
 * holds it. ENOLCK, with the file open, if the file system has no locks. */
int ons_sys_lock(const char *path, ons_handle *handle);
void ons_sys_unlock(const char *path, ons_handle *handle);

void ons_sys_sleep(uint32_t milliseconds);
uint32_t ons_sys_processors(void);

/* It must not move while it runs. */
typedef struct ons_thread {
    void (*run)(void *user);
    void *user;
    ons_thread_id id;
} ons_thread;

bool ons_sys_start(ons_thread *thread);
void ons_sys_join(ons_thread *thread);
void ons_sys_enter(ons_mutex *mutex);
void ons_sys_leave(ons_mutex *mutex);

#endif
