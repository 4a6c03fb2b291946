/* Locking a stage and a folder on POSIX systems. A folder's lock is an flock on the folder.
 *
 * A stage's lock is an flock on the file `lock`, which also keeps out other threads and
 * release 1.0. But a forked child inherits it, and can outlive a holder that is killed. So the
 * holder also takes an fcntl lock, which no child inherits, on the file `old-lock-PID`, and then
 * writes PID into `lock`. Whoever finds that the holder is dead removes `lock`, and the next try
 * makes a new one. The second file's name begins as the stage's other files do, so that release 1.0
 * clears it too. */
#include "platform/posix.h"

#ifndef _WIN32

#include <fcntl.h>
#include <unistd.h>
#if ONS_HAVE_FLOCK
#include <signal.h>
#include <sys/file.h>
#endif

#include "platform/path.h"

#if ONS_HAVE_FLOCK

static const char *owner_path(ons_path *path, const char *folder, pid_t process)
{
    char digits[ONS_MAX_DIGITS];
    ons_path_join(path, folder, "old-lock-");
    return ons_path_add(path, ons_decimal((uint64_t)process, digits));
}

static int try_flock(ons_handle handle)
{
    int code = 0;
    ONS_ATTEMPT(code, flock((int)handle, LOCK_EX | LOCK_NB));
    return code == EWOULDBLOCK ? EBUSY : ons_is_unsupported(code) ? ENOLCK : code;
}

/* EBUSY if the lock file that was opened has been removed since. */
static int check_named(ons_path *path, const char *folder, const ons_stat *held)
{
    ons_stat named;
    const int code = ons_sys_stat(ons_path_join(path, folder, ONS_LOCK_FILE), false, &named);
    return code == ENOENT || (!code && held->identity[1] != named.identity[1]) ? EBUSY : code;
}

/* `unheld` says that we got the flock, so the holder is dead for certain. Otherwise its process id
 * must be gone, and its fcntl lock too, since the id may be of another host or container. An flock
 * on the owner's file lets only one of those who find this out remove the lock file. */
static void remove_if_dead(ons_path *path, const char *folder, ons_handle file,
                           const ons_stat *held, bool unheld)
{
    pid_t process = 0;
    size_t size = sizeof process;
    if (ons_sys_read(file, 0, &process, &size) ||
        (!unheld && (process <= 0 || !kill(process, 0) || errno != ESRCH)) ||
        check_named(path, folder, held))
        return;
    ons_handle owner = open(owner_path(path, folder, process), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct flock range = {.l_type = F_WRLCK};
    const bool dead = owner == ONS_CLOSED ? unheld
                                          : !fcntl((int)owner, F_GETLK, &range) &&
                                                range.l_type == F_UNLCK && !try_flock(owner);
    if (dead && !check_named(path, folder, held))
        (void)ons_sys_remove(path->text);
    (void)ons_sys_close(&owner);
}

/* If any step fails, `lock` stays empty, and counts as held for as long as its flock is. */
static void record_owner(ons_path *path, const char *folder, bool shared, ons_lock *lock)
{
    const pid_t process = getpid();
    struct flock range = {.l_type = F_WRLCK};
    size_t size = sizeof process;
    const char *name = ons_path_name(owner_path(path, folder, process));
    memcpy(lock->owner_name, name, strlen(name) + 1);
    if (ons_sys_open(path->text, ONS_TO_WRITE, &lock->owner))
        return;
    if (shared)
        ons_sys_share_file(lock->owner);
    if (!fcntl((int)lock->owner, F_SETLK, &range))
        (void)ons_sys_write(lock->file, ONS_NEXT, &process, &size);
}

#endif

int ons_sys_lock(const char *folder, bool shared, ons_lock *lock)
{
    ons_path path;
    int code = ons_sys_open(ons_path_join(&path, folder, ONS_LOCK_FILE), ONS_TO_WRITE, &lock->file);
    if (code)
        return code;
    if (shared)
        ons_sys_share_file(lock->file);
#if ONS_HAVE_FLOCK
    const int locking = try_flock(lock->file);
    if (locking == ENOLCK)
        return ENOLCK;
    ons_stat held;
    code = ons_sys_stat_open(lock->file, &held);
    if (!code && held.size == sizeof(pid_t)) {
        remove_if_dead(&path, folder, lock->file, &held, !locking);
        code = EBUSY;
    }
    if (!code)
        code = locking ? locking : check_named(&path, folder, &held);
    if (code)
        (void)ons_sys_close(&lock->file);
    else
        record_owner(&path, folder, shared, lock);
    return code;
#else
    return ENOLCK;
#endif
}

/* Both names go before either lock does, so that nobody takes a live holder for a dead one. */
void ons_sys_unlock(const char *folder, ons_lock *lock)
{
    ons_path path;
    if (lock->owner != ONS_CLOSED)
        (void)ons_sys_remove(ons_path_join(&path, folder, lock->owner_name));
    (void)ons_sys_remove(ons_path_join(&path, folder, ONS_LOCK_FILE));
    (void)ons_sys_close(&lock->owner);
    (void)ons_sys_close(&lock->file);
}

int ons_sys_lock_folder(const char *path, const ons_stat *folder, ons_handle *handle)
{
    (void)folder;
#if ONS_HAVE_FLOCK
    int code = ons_sys_open(path, ONS_TO_READ, handle);
    if (!code)
        code = try_flock(*handle);
    if (code)
        (void)ons_sys_close(handle);
    /* Network file systems can give EBADF, since a folder is never open for writing. */
    return code == EACCES || code == EPERM || code == EBADF ? ENOLCK : code;
#else
    (void)path;
    *handle = ONS_CLOSED;
    return ENOLCK;
#endif
}

void ons_sys_unlock_folder(ons_handle *handle)
{
#if ONS_HAVE_FLOCK
    /* Closing would not do, if another thread has forked meanwhile. */
    if (*handle != ONS_CLOSED)
        (void)flock((int)*handle, LOCK_UN);
#endif
    (void)ons_sys_close(handle);
}

#endif
