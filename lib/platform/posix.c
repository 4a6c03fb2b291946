/* The system layer for Linux, macOS and other POSIX systems. */
#ifndef _WIN32
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#endif

#include "platform/system.h"

#ifndef _WIN32

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#endif

#include "base/arith.h"

_Static_assert(sizeof(off_t) == sizeof(uint64_t), "files need 64-bit offsets");
_Static_assert(PATH_MAX <= ONS_PATH_TOO_LONG, "the system must refuse a path that was cut");

/* macOS refuses to move more than INT_MAX bytes in one call. */
#define LARGEST_TRANSFER (1024 * ONS_MIB)

/* Sets `code` to the errno value of a call that `failed`, or to 0. */
#define ATTEMPT(code, failed)                                                                      \
    do                                                                                             \
        (code) = (failed) ? errno : 0;                                                             \
    while ((code) == EINTR)

static bool is_unsupported(int code)
{
    /* ENOTSUP and EOPNOTSUPP are one number on Linux and two on macOS. */
    if (code == ENOTSUP)
        return true;
    return code == EOPNOTSUPP || code == ENOSYS || code == EINVAL;
}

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
    ATTEMPT(code, follow ? stat(path, &found) : lstat(path, &found));
    return take_stat(code, &found, result);
}

int ons_sys_stat_open(ons_handle handle, ons_stat *result)
{
    struct stat found = {0};
    int code = 0;
    ATTEMPT(code, fstat((int)handle, &found));
    return take_stat(code, &found, result);
}

int ons_sys_real_path(const char *path, ons_path *real)
{
    if (strlen(path) >= ONS_PATH_TOO_LONG)
        return ENAMETOOLONG; /* unlike the kernel, realpath takes any length */
    int code = 0;
    ATTEMPT(code, !realpath(path, real->text));
    return code;
}

static int open_with(const char *path, int flags, ons_handle *handle)
{
    const mode_t anyone = 0666; /* the umask narrows it */
    *handle = open(path, flags | O_CLOEXEC | O_NOCTTY, anyone);
    return *handle < 0 ? errno : 0;
}

int ons_sys_open(const char *path, ons_access access, ons_handle *handle)
{
    static const int flags[] = {[ONS_TO_READ] = O_RDONLY | O_NONBLOCK,
                                [ONS_TO_WRITE] = O_RDWR | O_CREAT | O_NOFOLLOW,
                                [ONS_TO_STREAM] = O_WRONLY | O_TRUNC};
    int code = 0;
    do
        code = open_with(path, flags[access], handle);
    while (code == EINTR && access != ONS_TO_STREAM);
    return code;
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
    ATTEMPT(code, (moved = pread((int)handle, buffer, wanted, (off_t)offset)) < 0);
    *size = code ? 0 : (size_t)moved;
    return code;
}

int ons_sys_write(ons_handle handle, uint64_t offset, const void *bytes, size_t *size)
{
    const size_t wanted = ons_clamp(*size, LARGEST_TRANSFER);
    const ssize_t moved = offset == ONS_NEXT ? write((int)handle, bytes, wanted)
                                             : pwrite((int)handle, bytes, wanted, (off_t)offset);
    *size = moved < 0 ? 0 : (size_t)moved;
    return moved < 0 ? errno : moved ? 0 : ENOSPC;
}

bool ons_sys_clone(ons_handle from, uint64_t from_offset, ons_handle to, uint64_t to_offset,
                   uint64_t size)
{
#ifdef __linux__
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

int ons_sys_reserve(ons_handle handle, uint64_t size)
{
    int code = 0;
#if defined(__linux__)
    /* Not posix_fallocate, which writes to every block where the file system cannot do this. */
    ATTEMPT(code, fallocate((int)handle, 0, 0, (off_t)size));
#elif defined(F_PREALLOCATE)
    fstore_t store = {F_ALLOCATEALL, F_PEOFPOSMODE, 0, (off_t)size, 0};
    ATTEMPT(code, fcntl((int)handle, F_PREALLOCATE, &store) < 0);
#else
    (void)handle;
    (void)size;
#endif
    return code == ENOSPC || code == EDQUOT || code == EFBIG ? code : 0;
}

uint64_t ons_sys_free_space(const char *folder)
{
    struct statvfs volume;
    if (statvfs(folder, &volume) || !volume.f_blocks || !volume.f_frsize)
        return UINT64_MAX;
    /* Root may use the blocks that are held back from others. */
    const uint64_t blocks = geteuid() ? volume.f_bavail : volume.f_bfree;
    return blocks > UINT64_MAX / volume.f_frsize ? UINT64_MAX : blocks * volume.f_frsize;
}

void ons_sys_start_sync(ons_handle handle, uint64_t offset, uint64_t size)
{
#ifdef SYNC_FILE_RANGE_WRITE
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
    ATTEMPT(code, fsync((int)handle));
    return is_unsupported(code) ? 0 : code;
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

/* With an access control list, the group's bits are only a mask over that list. */
static int copy_access_list(int file, const char *like)
{
    int code = 0;
#ifdef __linux__
    static const char name[] = "system.posix_acl_access";
    char list[4 * ONS_KIB]; /* 500 entries, and all that ext4 can store */
    ssize_t size = 0;
    ATTEMPT(code, (size = getxattr(like, name, list, sizeof list)) < 0);
    if (!code)
        ATTEMPT(code, fsetxattr(file, name, list, (size_t)size, 0));
    else if (code == ENODATA)
        ATTEMPT(code, fremovexattr(file, name));
    if (code == ENODATA)
        code = 0;
#else
    (void)file;
    (void)like;
#endif
    return code;
}

/* File systems without owners or modes refuse to set them. */
static int unless_refused(int code)
{
    return code == EPERM || code == EACCES || is_unsupported(code) ? 0 : code;
}

int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like)
{
    (void)path;
    const int file = (int)handle;
    struct stat old = {0};
    int code = 0;
    ATTEMPT(code, stat(like, &old));
    if (code)
        return code;
    /* Only root may give a file away, but a member may keep its group. */
    ATTEMPT(code, fchown(file, old.st_uid, old.st_gid));
    if (code == EPERM)
        ATTEMPT(code, fchown(file, (uid_t)-1, old.st_gid));
    if (!unless_refused(code))
        code = copy_access_list(file, like);
    if (!unless_refused(code))
        ATTEMPT(code, fchmod(file, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)));
    return unless_refused(code);
}

int ons_sys_rename(const char *from, const char *to)
{
    int code = 0;
    ATTEMPT(code, rename(from, to));
    return code;
}

int ons_sys_remove(const char *path)
{
    int code = 0;
    ATTEMPT(code, unlink(path));
    return code;
}

int ons_sys_make_folder(const char *path, bool owner_only)
{
    int code = 0;
    ATTEMPT(code, mkdir(path, owner_only ? S_IRWXU : S_IRWXU | S_IRWXG | S_IRWXO));
    return code;
}

int ons_sys_remove_folder(const char *path)
{
    int code = 0;
    ATTEMPT(code, rmdir(path));
    return code;
}

int ons_sys_list(const char *folder, int (*visit)(void *user, const char *name), void *user)
{
    DIR *listing = NULL;
    int code = 0;
    ATTEMPT(code, !(listing = opendir(folder)));
    if (!listing)
        return code;
    for (const struct dirent *entry = NULL; !code; code = visit(user, entry->d_name)) {
        ATTEMPT(code, (errno = 0, !(entry = readdir(listing))));
        if (!entry)
            break;
    }
    (void)closedir(listing);
    return code;
}

int ons_sys_lock(const char *path, ons_handle *handle)
{
    int code = ons_sys_open(path, ONS_TO_WRITE, handle);
    if (code)
        return code;
    /* Unlike fcntl's locks, flock also keeps out the other threads of this process. */
    ATTEMPT(code, flock((int)*handle, LOCK_EX | LOCK_NB));
    if (code == ENOLCK || is_unsupported(code))
        return ENOLCK;
    /* The last holder may have removed the file after we opened it. */
    ons_stat held = {0};
    ons_stat named = {0};
    if (!code)
        code = ons_sys_stat_open(*handle, &held);
    if (!code)
        code = ons_sys_stat(path, false, &named);
    if (code == EWOULDBLOCK || code == ENOENT || (!code && held.identity[1] != named.identity[1]))
        code = EBUSY;
    if (code)
        (void)ons_sys_close(handle);
    return code;
}

void ons_sys_unlock(const char *path, ons_handle *handle)
{
    (void)ons_sys_remove(path);
    (void)ons_sys_close(handle);
}

void ons_sys_sleep(uint32_t milliseconds)
{
    const struct timespec time = {(time_t)(milliseconds / 1000),
                                  (long)(milliseconds % 1000) * 1000000};
    (void)nanosleep(&time, NULL);
}

uint32_t ons_sys_processors(void)
{
#ifdef __linux__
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

#endif
