/* The operating system, as posix*.c and windows.c provide it. Paths are UTF-8. A function that
 * returns an int gives 0 or an errno value, and is repeated if a signal interrupts it. */
#ifndef ONS_PLATFORM_SYSTEM_H
#define ONS_PLATFORM_SYSTEM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "platform/features.h"

#ifdef _WIN32
enum { ONS_WINDOWS = 1 };
#else
enum { ONS_WINDOWS = 0 };
#endif

#if ONS_HAVE_THREADS && !defined(_WIN32)
#include <pthread.h>
typedef pthread_t ons_thread_id;
typedef pthread_mutex_t ons_mutex;
#define ONS_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#else
typedef void *ons_thread_id;
typedef void *ons_mutex; /* on Windows, an SRWLOCK */
#define ONS_MUTEX_INIT NULL
#endif

/* Every call refuses a path of this many bytes, so one that was cut to fit never names a file. */
enum { ONS_PATH_TOO_LONG = 4096 };

/* Of a thread's 32 KiB, a chain of calls may hold three of these; put others on the heap. */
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
    uint64_t identity[3]; /* the volume, and the file on it, in 128 bits */
    uint64_t size;
    uint64_t modified;
    bool shared; /* a folder in which other users may rename any file */
} ons_stat;

/* After a failure `result` is all zeros. */
int ons_sys_stat(const char *path, bool follow, ons_stat *result);
int ons_sys_stat_open(ons_handle handle, ons_stat *result);

/* The absolute path of something that exists, with '/' and without links. */
int ons_sys_real_path(const char *path, ons_path *real);

/* The path that a link holds, which may be relative to the link's folder. On Windows it is the real
 * path of what the link leads to. */
int ons_sys_read_link(const char *path, ons_path *target);

typedef enum ons_access {
    ONS_TO_READ,          /* does not wait for a pipe's writer, but does for a lease to end */
    ONS_TO_WRITE,         /* creates the file if need be; others may write it too */
    ONS_TO_WRITE_PRIVATE, /* the same, but only its owner can open a file that this creates */
    ONS_TO_OVERWRITE,     /* creates or empties the file, which is then written at ONS_NEXT */
    ONS_TO_STREAM         /* an existing pipe or device; EINTR while a pipe has no reader */
} ons_access;

int ons_sys_open(const char *path, ons_access access, ons_handle *handle);

/* Accepts ONS_CLOSED, and leaves it behind. */
int ons_sys_close(ons_handle *handle);

/* Each lowers `*size` to what it moved. A write gives EINTR after a signal, or after waiting a
 * moment for a full pipe. At ONS_NEXT it follows the last one. */
#define ONS_NEXT UINT64_MAX
int ons_sys_read(ons_handle handle, uint64_t offset, void *buffer, size_t *size);
int ons_sys_write(ons_handle handle, uint64_t offset, const void *bytes, size_t *size);

/* Makes a range of `to` share the blocks of a range of `from`, where the file system can. Offsets
 * and size are multiples of ONS_BLOCK_BYTES. After false, the range is still to be written. */
enum { ONS_BLOCK_BYTES = 4096 };
bool ons_sys_clone(ons_handle from, uint64_t from_offset, ons_handle to, uint64_t to_offset,
                   uint64_t size);

/* Whether a byte of a file can be read without waiting for a disk. True if the system cannot tell.
 */
bool ons_sys_is_cached(ons_handle handle, uint64_t offset);

/* Says that a file will be read in order, so that the system reads further ahead. */
void ons_sys_expect_sequential(ons_handle handle);

/* Sets room aside at the end of a file, where the system can. Fails only if there is none. */
int ons_sys_reserve(ons_handle handle, uint64_t offset, uint64_t size);

/* Bytes free on a folder's volume, or UINT64_MAX if the system cannot tell. */
uint64_t ons_sys_free_space(const char *folder);

/* Starts a range on its way to the disk, where the system can, so that a sync has little left. */
void ons_sys_start_sync(ons_handle handle, uint64_t offset, uint64_t size);
int ons_sys_sync(ons_handle handle);
int ons_sys_sync_folder(const char *path);

/* Gives the file at `path`, open as `handle`, the permissions of the file at `like`. */
int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like);

/* Opens a folder to all who can write to its `parent`, and a file to all who can reach it. Where
 * the system refuses, they stay as they are. */
void ons_sys_share_folder(const char *path, const char *parent);
void ons_sys_share_file(ons_handle handle);

/* Whether something is mounted on this entry, as far as the system can tell. */
bool ons_sys_is_mount_point(const char *path);

/* Replaces `to` in one step. */
int ons_sys_rename(const char *from, const char *to);
int ons_sys_remove(const char *path);
int ons_sys_make_folder(const char *path, bool owner_only);
int ons_sys_remove_folder(const char *path);

/* Calls `visit`, which may remove the entry, with each name until it returns non-zero. */
int ons_sys_list(const char *folder, int (*visit)(void *user, const char *name), void *user);

#define ONS_LOCK_FILE "lock"

/* Both handles begin as ONS_CLOSED, and the name as "". */
typedef struct ons_lock {
    ons_handle file;
    ons_handle owner;    /* a second file in the folder, which shows that the holder is alive */
    char owner_name[32]; /* of that file */
} ons_lock;

/* Locks a stage, by files in it, until ons_sys_unlock removes them or the process ends. EBUSY if
 * another holds it. ENOLCK, with `file` open, if the file system has no locks. With `shared`, other
 * users can take over from a process that has ended. */
int ons_sys_lock(const char *folder, bool shared, ons_lock *lock);
void ons_sys_unlock(const char *folder, ons_lock *lock);

/* Locks a folder against other threads and processes of this machine, and puts nothing into it. The
 * lock ends with its process, or when the thread that took it unlocks it. EBUSY if another holds
 * it, and ENOLCK if it cannot be locked at all. Unlocking accepts ONS_CLOSED. */
int ons_sys_lock_folder(const char *path, const ons_stat *folder, ons_handle *handle);
void ons_sys_unlock_folder(ons_handle *handle);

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
