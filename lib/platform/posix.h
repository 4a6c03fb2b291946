/* What the POSIX files of this folder share. Include it first: it selects the system's API. */
#ifndef ONS_PLATFORM_POSIX_H
#define ONS_PLATFORM_POSIX_H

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

/* Sets `code` to the errno value of a call that `failed`, or to 0. Repeats it after a signal. */
#define ONS_ATTEMPT(code, failed)                                                                  \
    do                                                                                             \
        (code) = (failed) ? errno : 0;                                                             \
    while ((code) == EINTR)

static inline bool ons_is_unsupported(int code)
{
    /* ENOTSUP and EOPNOTSUPP are one number on Linux and two on macOS. */
    if (code == ENOTSUP)
        return true;
    return code == EOPNOTSUPP || code == ENOSYS || code == EINVAL;
}

#endif
#endif
