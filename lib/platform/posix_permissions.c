/* Owners, modes and access lists on POSIX systems. */
#include "platform/posix.h"

#if !defined(_WIN32) && ONS_HAVE_OWNERS

#include <sys/stat.h>
#include <unistd.h>
#if ONS_LINUX
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <sys/acl.h>
#endif

static int copy_access_list(int file, const char *like)
{
    int code = 0;
#if ONS_LINUX
    static const char name[] = "system.posix_acl_access";
    char list[4096]; /* 500 entries, and all that ext4 can store */
    ssize_t size = 0;
    ONS_ATTEMPT(code, (size = getxattr(like, name, list, sizeof list)) < 0);
    if (!code)
        ONS_ATTEMPT(code, fsetxattr(file, name, list, (size_t)size, 0));
    else if (code == ENODATA)
        ONS_ATTEMPT(code, fremovexattr(file, name));
    if (code == ENODATA)
        code = 0;
#elif defined(__APPLE__)
    acl_t list = acl_get_file(like, ACL_TYPE_EXTENDED);
    if (!list)
        return errno == ENOENT ? 0 : errno; /* ENOENT: the file has no list */
    ONS_ATTEMPT(code, acl_set_fd_np(file, list, ACL_TYPE_EXTENDED));
    (void)acl_free(list);
#else
    (void)file;
    (void)like;
#endif
    return code;
}

/* File systems without owners or modes refuse to set them. */
static int unless_refused(int code)
{
    return code == EPERM || code == EACCES || ons_is_unsupported(code) ? 0 : code;
}

int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like)
{
    (void)path;
    const int file = (int)handle;
    struct stat old = {0};
    int code = 0;
    ONS_ATTEMPT(code, stat(like, &old));
    if (code)
        return code;
    /* Only root may give a file away, but a member may keep its group. */
    ONS_ATTEMPT(code, fchown(file, old.st_uid, old.st_gid));
    if (code == EPERM)
        ONS_ATTEMPT(code, fchown(file, (uid_t)-1, old.st_gid));
    if (!unless_refused(code))
        code = copy_access_list(file, like);
    if (!unless_refused(code))
        ONS_ATTEMPT(code, fchmod(file, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)));
    return unless_refused(code);
}

void ons_sys_share_folder(const char *path, const char *parent)
{
    struct stat above = {0};
    if (stat(parent, &above))
        return;
    const bool group = above.st_mode & S_IWGRP && !chown(path, (uid_t)-1, above.st_gid);
    const bool others = above.st_mode & S_IWOTH;
    (void)chmod(path, S_IRWXU | (above.st_mode & S_ISGID) | (group || others ? S_IRWXG : 0) |
                          (others ? S_IRWXO : 0));
}

void ons_sys_share_file(ons_handle handle)
{
    (void)fchmod((int)handle, S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH);
}

#elif !defined(_WIN32)

int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like)
{
    (void)handle, (void)path, (void)like;
    return 0;
}

void ons_sys_share_folder(const char *path, const char *parent)
{
    (void)path, (void)parent;
}

void ons_sys_share_file(ons_handle handle)
{
    (void)handle;
}

#endif
