/* Which optional calls the C library has. A build that probes for them defines each of these as 0
 * or 1; otherwise they are set from the target. A save works without any of them. */
#ifndef ONS_PLATFORM_FEATURES_H
#define ONS_PLATFORM_FEATURES_H

#if defined(__wasi__) || defined(__EMSCRIPTEN__)
#define ONS_FULL_SYSTEM 0
#else
#define ONS_FULL_SYSTEM 1
#endif

#if defined(__linux__) && ONS_FULL_SYSTEM
#define ONS_LINUX 1
#else
#define ONS_LINUX 0
#endif

#ifndef ONS_HAVE_THREADS
#define ONS_HAVE_THREADS ONS_FULL_SYSTEM
#endif
#ifndef ONS_HAVE_FLOCK /* with fcntl's locks, getpid and kill */
#define ONS_HAVE_FLOCK ONS_FULL_SYSTEM
#endif
#ifndef ONS_HAVE_OWNERS /* fchown, fchmod and geteuid */
#define ONS_HAVE_OWNERS ONS_FULL_SYSTEM
#endif
#ifndef ONS_HAVE_STATVFS
#define ONS_HAVE_STATVFS ONS_FULL_SYSTEM
#endif
#ifndef ONS_HAVE_FALLOCATE
#define ONS_HAVE_FALLOCATE ONS_LINUX
#endif
#ifndef ONS_HAVE_SYNC_FILE_RANGE
#if ONS_LINUX && !defined(__ANDROID__)
#define ONS_HAVE_SYNC_FILE_RANGE 1
#else
#define ONS_HAVE_SYNC_FILE_RANGE 0
#endif
#endif

#endif
