/* Preloaded into the command, this counts its file-system calls and upsets one of them.
 *
 *     FAULT_LOG   a file that gets a line for each call: its name, a tab, and its file
 *     FAULT_AT    the number of the call to upset, from 1
 *     FAULT_LAST  the last call to upset, if that is a later one
 *     FAULT_KILL  the number of a call at which to die, besides
 *     FAULT_ON    upset only calls of this name, or of these, parted by spaces
 *     FAULT_NTH   upset only the nth of the calls that would be upset otherwise
 *     FAULT_HOW   an errno value, minus a signal's number, or 0 to move only half of the bytes
 *     FAULT_FORK  if set, a child is forked before the signal, and lasts until stdin is closed
 *     FAULT_MOUNT a path that seems to be a mount point
 *     FAULT_EAGER if set, a new thread runs to its end before its parent goes on
 */
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/stat.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { GO_ON = -1, SHORT = 0 };

/* A shell hands Ctrl-C to its background jobs as ignored. */
__attribute__((constructor)) static void heed_ctrl_c(void)
{
    (void)signal(SIGINT, SIG_DFL);
}

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

static void record(const char *name, const char *path, int file)
{
    const char *log = getenv("FAULT_LOG");
    FILE *out = log ? fopen(log, "a") : NULL;
    if (!out)
        return;
    char link[PATH_MAX];
    char target[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (!path && readlinkat(-1, link, target, sizeof target - 1) < 0)
        target[0] = '\0';
    (void)fprintf(out, "%s\t%s\n", name, path ? path : target);
    (void)fclose(out);
}

static int is_listed(const char *name, const char *list)
{
    for (size_t size = 0; *list; list += size + (list[size] == ' ')) {
        size = strcspn(list, " ");
        if (size == strlen(name) && !strncmp(list, name, size))
            return 1;
    }
    return 0;
}

/* GO_ON, SHORT, or an errno value, which it also sets. */
static int fault(const char *name, const char *path, int file)
{
    static atomic_long calls;
    if (file >= STDIN_FILENO && file <= STDERR_FILENO)
        return GO_ON;
    const int before = errno;
    const long call = ++calls;
    const char *only = getenv("FAULT_ON");
    const long first = setting("FAULT_AT");
    const int what = (int)setting("FAULT_HOW");
    record(name, path, file);
    if (call == setting("FAULT_KILL"))
        (void)raise(SIGKILL);
    errno = before;
    if (!first || call < first || (call > first && call > setting("FAULT_LAST")) ||
        (only && !is_listed(name, only)))
        return GO_ON;
    static atomic_long chosen;
    if (getenv("FAULT_NTH") && ++chosen != setting("FAULT_NTH"))
        return GO_ON;
    if (what < 0) {
        if (getenv("FAULT_FORK") && !fork())
            _exit(getchar());
        (void)raise(-what);
        return GO_ON;
    }
    errno = what ? what : before;
    return what;
}

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */
#define WRAP(type, name, parameters, arguments, path, file, failure)                               \
    type name parameters;                                                                          \
    type name parameters                                                                           \
    {                                                                                              \
        type(*real) parameters = NULL;                                                             \
        *(void **)&real = dlsym(RTLD_NEXT, #name);                                                 \
        const int upset = fault(#name, path, file);                                                \
        return upset > 0 ? failure : real arguments;                                               \
    }
#define BY_PATH(name, parameters, arguments) WRAP(int, name, parameters, arguments, path, -1, -1)
#define BY_FILE(name, parameters, arguments) WRAP(int, name, parameters, arguments, NULL, file, -1)
#define PART_OF(size) (upset == SHORT ? ((size) + 1) / 2 : (size))
#define PART PART_OF(size)

BY_PATH(open64, (const char *path, int flags, mode_t mode), (path, flags, mode))
BY_PATH(stat64, (const char *path, void *found), (path, found))
BY_PATH(lstat64, (const char *path, void *found), (path, found))
BY_PATH(rename, (const char *from, const char *path), (from, path))
BY_PATH(unlink, (const char *path), (path))
BY_PATH(mkdir, (const char *path, mode_t mode), (path, mode))
BY_PATH(rmdir, (const char *path), (path))
BY_PATH(chmod, (const char *path, mode_t mode), (path, mode))
BY_PATH(chown, (const char *path, uid_t owner, gid_t group), (path, owner, group))
BY_FILE(fcntl64, (int file, int command, void *argument), (file, command, argument))
BY_FILE(fstat64, (int file, void *found), (file, found))
BY_FILE(fstatfs64, (int file, void *found), (file, found))
BY_FILE(flock, (int file, int how), (file, how))
BY_FILE(fchmod, (int file, mode_t mode), (file, mode))
BY_FILE(fchown, (int file, uid_t owner, gid_t group), (file, owner, group))
BY_FILE(fremovexattr, (int file, const char *key), (file, key))
BY_FILE(fsetxattr, (int file, const char *key, const void *value, size_t size, int flags),
        (file, key, value, size, flags))
BY_FILE(fallocate64, (int file, int mode, off64_t at, off64_t size), (file, mode, at, size))
BY_FILE(posix_fadvise64, (int file, off64_t at, off64_t size, int how), (file, at, size, how))
BY_FILE(sync_file_range, (int file, off64_t at, off64_t size, unsigned how), (file, at, size, how))
WRAP(ssize_t, getxattr, (const char *path, const char *key, void *value, size_t size),
     (path, key, value, size), path, -1, -1)
WRAP(ssize_t, pread64, (int file, void *bytes, size_t size, off64_t at), (file, bytes, PART, at),
     NULL, file, -1)
WRAP(ssize_t, pwrite64, (int file, const void *bytes, size_t size, off64_t at),
     (file, bytes, PART, at), NULL, file, -1)
WRAP(ssize_t, write, (int file, const void *bytes, size_t size), (file, bytes, PART), NULL, file,
     -1)
WRAP(ssize_t, readlink, (const char *path, char *found, size_t size), (path, found, size), path, -1,
     -1)
WRAP(char *, realpath, (const char *path, char *found), (path, found), path, -1, NULL)
WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int file, off64_t offset),
     (at, size, access, flags, file, offset), NULL, file, (void *)-1) /* NOLINT(*-int-to-ptr) */
WRAP(int, madvise, (void *at, size_t size, int advice), (at, size, advice), "", -1, -1)
WRAP(ssize_t, process_vm_readv,
     (pid_t from, const struct iovec *ours, unsigned long count, const struct iovec *theirs,
      unsigned long their_count, unsigned long flags),
     (from, &(struct iovec){ours->iov_base, PART_OF(ours->iov_len)}, count, theirs, their_count,
      flags),
     "", -1, -1)

/* Only the first read of a listing counts, so that no call's number depends on how many entries the
 * folders above a test happen to have. */
static _Thread_local int listing_is_new;

DIR *opendir(const char *path)
{
    DIR *(*real)(const char *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "opendir");
    listing_is_new = 1;
    return fault("opendir", path, -1) > 0 ? NULL : real(path);
}

struct dirent64 *readdir64(DIR *listing)
{
    struct dirent64 *(*real)(DIR *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "readdir64");
    const int counts = listing_is_new;
    listing_is_new = 0;
    return counts && fault("readdir64", "", -1) > 0 ? NULL : real(listing);
}

/* The library makes only statx and preadv2 this way. With FAULT_COLD, no file seems cached. */
long syscall(long number, ...)
{
    enum { ARGUMENTS = 6 };
    long (*real)(long, ...) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    long a[ARGUMENTS];
    va_list given;
    va_start(given, number);
    for (int i = 0; i < ARGUMENTS; i++)
        a[i] = va_arg(given, long);
    va_end(given);
    if (number == SYS_statx && fault("statx", (const char *)a[1], -1) > 0)
        return -1;
    if (number == SYS_preadv2 && getenv("FAULT_COLD")) {
        errno = EAGAIN;
        return -1;
    }
    const long result = real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    const char *mount = getenv("FAULT_MOUNT");
    if (number == SYS_statx && mount && !strcmp(mount, (const char *)a[1]))
        ((struct statx *)a[4])->stx_attributes |= STATX_ATTR_MOUNT_ROOT;
    return result;
}

static void *do_nothing(void *user)
{
    return user;
}

int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*run)(void *), void *user);
int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*run)(void *), void *user)
{
    int (*real)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    const int upset = fault("pthread_create", "", -1);
    if (upset > 0)
        return upset;
    return getenv("FAULT_EAGER") ? real(id, how, do_nothing, run(user)) : real(id, how, run, user);
}

int close(int file)
{
    int (*real)(int) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "close");
    const int upset = fault("close", NULL, file);
    const int result = real(file); /* a close that fails has still closed */
    errno = upset > 0 ? upset : errno;
    return upset > 0 ? -1 : result;
}

/* FAULT_FREE is the number of blocks that the volume claims to have left. */
int statvfs64(const char *path, struct statvfs64 *volume)
{
    int (*real)(const char *, struct statvfs64 *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "statvfs64");
    if (fault("statvfs64", path, -1) > 0 || real(path, volume))
        return -1;
    if (getenv("FAULT_FREE"))
        volume->f_bavail = volume->f_bfree = (fsblkcnt64_t)setting("FAULT_FREE");
    return 0;
}

/* With FAULT_CLONES, any file system seems able to share whole blocks between files. */
int ioctl(int file, unsigned long request, void *argument);
int ioctl(int file, unsigned long request, void *argument)
{
    enum { BLOCK = 4096 };
    int (*real)(int, unsigned long, ...) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "ioctl");
    if (fault("ioctl", NULL, file) > 0)
        return -1;
    if (request != FICLONERANGE || !getenv("FAULT_CLONES"))
        return real(file, request, argument);
    const struct file_clone_range *range = argument;
    off64_t from = (off64_t)range->src_offset;
    off64_t to = (off64_t)range->dest_offset;
    if ((range->src_offset | range->dest_offset | range->src_length) % BLOCK)
        abort();
    const ssize_t moved =
        copy_file_range((int)range->src_fd, &from, file, &to, range->src_length, 0);
    return moved == (ssize_t)range->src_length ? 0 : -1;
}

/* Thousands of runs need not wait for the disk, or for a lock whose holder is stopped. */
int fsync(int file)
{
    return fault("fsync", NULL, file) > 0 ? -1 : 0;
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    (void)time;
    (void)left;
    return 0;
}
/* NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name) */
