/* The system layer for Linux, macOS and other POSIX systems. */
#include "platform/posix.h"

#ifndef _WIN32

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/mount.h>
#elif ONS_HAVE_STATVFS
#include <sys/statvfs.h>
#endif
#if ONS_LINUX
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#endif

#include "base/arith.h"

_Static_assert(sizeof(off_t) == sizeof(uint64_t), "files need 64-bit offsets");
_Static_assert(PATH_MAX <= ONS_PATH_TOO_LONG, "the system must refuse a path that was cut");

/* macOS refuses to move more than INT_MAX bytes in one call. */
#define LARGEST_TRANSFER (1024 * ONS_MIB)

/* How long a pipe is waited for before the caller gets a chance to cancel. */
enum { PIPE_WAIT_MILLISECONDS = 20 };

static int take_stat(int code, const struct stat *found, ons_stat *result)
{
    *result = (ons_stat){0};
    if (code)
        return code;
    const mode_t mode = found->st_mode;
    result->kind = S_ISREG(mode)                     ? ONS_REGULAR
                   : S_ISDIR(mode)                   ? ONS_FOLDER
                   : S_ISLNK(mode)                   ? ONS_LINK
                   : S_ISFIFO(mode) || S_ISCHR(mode) ? ONS_STREAM
                                                     : ONS_SPECIAL;
    result->links = (uint32_t)found->st_nlink;
    result->identity[0] = (uint64_t)found->st_dev;
    result->identity[1] = (uint64_t)found->st_ino;
    result->size = (uint64_t)found->st_size;
    result->shared = mode & (S_IWGRP | S_IWOTH) && !(mode & S_ISVTX);
#ifdef __APPLE__
    const struct timespec modified = found->st_mtimespec;
#else
    const struct timespec modified = found->st_mtim;
#endif
    result->modified = (uint64_t)modified.tv_sec << 32 | (uint64_t)modified.tv_nsec;
    return 0;
}

int ons_sys_stat(const char *path, bool follow, ons_stat *result)
{
    struct stat found = {0};
    int code = 0;
    ONS_ATTEMPT(code, follow ? stat(path, &found) : lstat(path, &found));
    return take_stat(code, &found, result);
}

int ons_sys_stat_open(ons_handle handle, ons_stat *result)
{
    struct stat found = {0};
    int code = 0;
    ONS_ATTEMPT(code, fstat((int)handle, &found));
    return take_stat(code, &found, result);
}

int ons_sys_real_path(const char *path, ons_path *real)
{
    if (strlen(path) >= ONS_PATH_TOO_LONG)
        return ENAMETOOLONG; /* unlike the kernel, realpath takes any length */
    int code = 0;
    ONS_ATTEMPT(code, !realpath(path, real->text));
    return code;
}

int ons_sys_read_link(const char *path, ons_path *target)
{
    ssize_t size = 0;
    int code = 0;
    ONS_ATTEMPT(code, (size = readlink(path, target->text, ONS_PATH_TOO_LONG)) < 0);
    target->text[code ? 0 : size] = '\0';
    return code;
}

int ons_sys_open(const char *path, ons_access access, ons_handle *handle)
{
    static const int modes[] = {[ONS_TO_READ] = O_RDONLY | O_NONBLOCK,
                                [ONS_TO_WRITE] = O_RDWR | O_CREAT | O_NOFOLLOW,
                                [ONS_TO_WRITE_PRIVATE] = O_RDWR | O_CREAT | O_NOFOLLOW,
                                [ONS_TO_OVERWRITE] = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW,
                                [ONS_TO_STREAM] = O_WRONLY | O_TRUNC | O_NONBLOCK};
    const mode_t permissions = access == ONS_TO_WRITE_PRIVATE ? 0600 : 0666; /* less the umask */
    const int flags = modes[access] | O_CLOEXEC | O_NOCTTY;
    int code = 0;
    ONS_ATTEMPT(code, (*handle = open(path, flags, permissions)) < 0);
    /* Only a lease gives this. Its holder has been told to give it up, within a time limit. */
    if (code == EWOULDBLOCK)
        ONS_ATTEMPT(code, (*handle = open(path, flags & ~O_NONBLOCK, permissions)) < 0);
    struct stat found;
    if (code != ENXIO || access != ONS_TO_STREAM || stat(path, &found) || !S_ISFIFO(found.st_mode))
        return code;
    ons_sys_sleep(PIPE_WAIT_MILLISECONDS);
    return EINTR;
}

int ons_sys_close(ons_handle *handle)
{
    /* An interrupted close has still closed, so it must not be repeated. */
    const int code = *handle != ONS_CLOSED && close((int)*handle) ? errno : 0;
    *handle = ONS_CLOSED;
    return code == EINTR ? 0 : code;
}

int ons_sys_read(ons_handle handle, uint64_t offset, void *buffer, size_t *size)
{
    const size_t wanted = ons_clamp(*size, LARGEST_TRANSFER);
    ssize_t moved = 0;
    int code = 0;
    ONS_ATTEMPT(code, (moved = pread((int)handle, buffer, wanted, (off_t)offset)) < 0);
    *size = code ? 0 : (size_t)moved;
    return code;
}

int ons_sys_write(ons_handle handle, uint64_t offset, const void *bytes, size_t *size)
{
    const size_t wanted = ons_clamp(*size, LARGEST_TRANSFER);
    const ssize_t moved = offset == ONS_NEXT ? write((int)handle, bytes, wanted)
                                             : pwrite((int)handle, bytes, wanted, (off_t)offset);
    *size = moved < 0 ? 0 : (size_t)moved;
    if (moved >= 0 || errno != EAGAIN)
        return moved < 0 ? errno : moved ? 0 : ENOSPC;
    (void)poll(&(struct pollfd){.fd = (int)handle, .events = POLLOUT}, 1, PIPE_WAIT_MILLISECONDS);
    return EINTR;
}

bool ons_sys_clone(ons_handle from, uint64_t from_offset, ons_handle to, uint64_t to_offset,
                   uint64_t size)
{
#if ONS_LINUX
    /* Not copy_file_range, which is slower than our own copy where it cannot share blocks. This is
     * FICLONERANGE, spelled out because a C library need not come with the kernel's headers. */
    enum { FILE_SYSTEM_CALLS = 0x94, CLONE_RANGE = 13 };
    uint64_t range[] = {(uint64_t)from, from_offset, size, to_offset};
    return !ioctl((int)to, _IOW(FILE_SYSTEM_CALLS, CLONE_RANGE, range), range);
#else
    (void)from, (void)from_offset, (void)to, (void)to_offset, (void)size;
    return false;
#endif
}

bool ons_sys_is_cached(ons_handle handle, uint64_t offset)
{
    /* preadv2 with RWF_NOWAIT, spelled out and left out on Android as statx is below. */
#if ONS_LINUX && defined(SYS_preadv2) && !defined(__ANDROID__)
    enum { DO_NOT_WAIT = 8 };
    char byte = 0;
    const struct iovec into = {&byte, 1};
    return syscall(SYS_preadv2, (long)handle, &into, 1L, (unsigned long)offset,
                   (unsigned long)(offset >> 32), (long)DO_NOT_WAIT) >= 0 ||
           errno != EAGAIN;
#else
    (void)handle, (void)offset;
    return true;
#endif
}

void ons_sys_expect_sequential(ons_handle handle)
{
#if ONS_LINUX
    (void)posix_fadvise((int)handle, 0, 0, POSIX_FADV_SEQUENTIAL);
#else
    (void)handle;
#endif
}

int ons_sys_reserve(ons_handle handle, uint64_t offset, uint64_t size)
{
    int code = 0;
#if ONS_HAVE_FALLOCATE
    /* Not posix_fallocate, which writes to every block where the file system cannot do this. */
    ONS_ATTEMPT(code, fallocate((int)handle, 0, (off_t)offset, (off_t)size));
#elif defined(F_PREALLOCATE)
    (void)offset;
    fstore_t store = {F_ALLOCATEALL, F_PEOFPOSMODE, 0, (off_t)size, 0};
    ONS_ATTEMPT(code, fcntl((int)handle, F_PREALLOCATE, &store) < 0);
#else
    (void)handle, (void)offset, (void)size;
#endif
    return code == ENOSPC || code == EDQUOT || code == EFBIG ? code : 0;
}

uint64_t ons_sys_free_space(const char *folder)
{
#if defined(__APPLE__) || ONS_HAVE_STATVFS
#ifdef __APPLE__
    /* Its statvfs counts blocks in 32 bits, which is too few for a volume over 16 TiB. */
    struct statfs volume;
    const uint64_t block = statfs(folder, &volume) ? 0 : volume.f_bsize;
#else
    struct statvfs volume;
    const uint64_t block = statvfs(folder, &volume) ? 0 : volume.f_frsize;
#endif
    if (!block || !volume.f_blocks)
        return UINT64_MAX;
    uint64_t blocks = volume.f_bavail;
#if ONS_HAVE_OWNERS
    if (!geteuid()) /* root may use the blocks that are held back from others */
        blocks = volume.f_bfree;
#endif
    return blocks > UINT64_MAX / block ? UINT64_MAX : blocks * block;
#else
    (void)folder;
    return UINT64_MAX;
#endif
}

void ons_sys_start_sync(ons_handle handle, uint64_t offset, uint64_t size)
{
#if ONS_HAVE_SYNC_FILE_RANGE
    (void)sync_file_range((int)handle, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
#else
    (void)handle;
    (void)offset;
    (void)size;
#endif
}

int ons_sys_sync(ons_handle handle)
{
#ifdef F_FULLFSYNC
    /* On macOS, fsync stops at the drive's cache. */
    if (!fcntl((int)handle, F_FULLFSYNC))
        return 0;
#endif
    int code = 0;
    ONS_ATTEMPT(code, fsync((int)handle));
    return ons_is_unsupported(code) ? 0 : code;
}

int ons_sys_sync_folder(const char *path)
{
    ons_handle handle = ONS_CLOSED;
    int code = ons_sys_open(path, ONS_TO_READ, &handle);
    if (code)
        return code == EACCES ? 0 : code; /* a folder can be writable and not readable */
    code = ons_sys_sync(handle);
    (void)ons_sys_close(&handle);
    return code;
}

bool ons_sys_is_mount_point(const char *path)
{
    /* statx, from Linux 5.8 on. It is spelled out because older C libraries lack it, and left out
     * on Android, whose filter can kill a process for it. */
#if ONS_LINUX && defined(SYS_statx) && !defined(__ANDROID__)
    enum { STATX_WORDS = 32, ATTRIBUTES_WORD = 1, MOUNT_ROOT = 0x2000 };
    uint64_t found[STATX_WORDS] = {0};
    return !syscall(SYS_statx, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, found) &&
           found[ATTRIBUTES_WORD] & MOUNT_ROOT;
#else
    (void)path;
    return false;
#endif
}

int ons_sys_rename(const char *from, const char *to)
{
    int code = 0;
    ONS_ATTEMPT(code, rename(from, to));
    return code;
}

int ons_sys_remove(const char *path)
{
    int code = 0;
    ONS_ATTEMPT(code, unlink(path));
    return code;
}

int ons_sys_make_folder(const char *path, bool owner_only)
{
    int code = 0;
    ONS_ATTEMPT(code, mkdir(path, owner_only ? S_IRWXU : S_IRWXU | S_IRWXG | S_IRWXO));
    return code;
}

int ons_sys_remove_folder(const char *path)
{
    int code = 0;
    ONS_ATTEMPT(code, rmdir(path));
    return code;
}

int ons_sys_list(const char *folder, int (*visit)(void *user, const char *name), void *user)
{
    DIR *listing = NULL;
    int code = 0;
    ONS_ATTEMPT(code, !(listing = opendir(folder)));
    if (!listing)
        return code;
    for (const struct dirent *entry = NULL; !code; code = visit(user, entry->d_name)) {
        ONS_ATTEMPT(code, (errno = 0, !(entry = readdir(listing))));
        if (!entry)
            break;
    }
    (void)closedir(listing);
    return code;
}

void ons_sys_sleep(uint32_t milliseconds)
{
    const struct timespec time = {(time_t)(milliseconds / 1000),
                                  (long)(milliseconds % 1000) * 1000000};
    (void)nanosleep(&time, NULL);
}

#if ONS_HAVE_THREADS

uint32_t ons_sys_processors(void)
{
#if ONS_LINUX
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return (uint32_t)CPU_COUNT(&allowed);
#endif
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (uint32_t)count : 1;
}

static void *run_thread(void *started)
{
    const ons_thread *thread = started;
    thread->run(thread->user);
    return NULL;
}

bool ons_sys_start(ons_thread *thread)
{
    return !pthread_create(&thread->id, NULL, run_thread, thread);
}

void ons_sys_join(ons_thread *thread)
{
    (void)pthread_join(thread->id, NULL);
}

void ons_sys_enter(ons_mutex *mutex)
{
    (void)pthread_mutex_lock(mutex);
}

void ons_sys_leave(ons_mutex *mutex)
{
    (void)pthread_mutex_unlock(mutex);
}

#else

uint32_t ons_sys_processors(void)
{
    return 1;
}

bool ons_sys_start(ons_thread *thread)
{
    (void)thread;
    return false;
}

void ons_sys_join(ons_thread *thread)
{
    (void)thread;
}

void ons_sys_enter(ons_mutex *mutex)
{
    (void)mutex;
}

void ons_sys_leave(ons_mutex *mutex)
{
    (void)mutex;
}

#endif

#endif
