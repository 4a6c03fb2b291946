/* system.h for Linux, macOS and other POSIX systems. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_PATH_BYTES = 4096 }; /* Linux's PATH_MAX, which not every system defines */
enum { LAST_WAIT_MS = 2000 };   /* how long an interrupted command waits for a reader */

/* ---- Signals -------------------------------------------------------------------------------- */

#ifdef __wasi__ /* which has none */

static void ignore_write_signals(void)
{
}

void system_hold_interrupts(bool hold)
{
    (void)hold;
}

bool system_interrupted(void)
{
    return false;
}

void system_exit_interrupted(void)
{
    exit(EXIT_FAILURE);
}

void system_exit_unread(void)
{
    exit(EXIT_FAILURE);
}

#else

#include <signal.h>

static volatile sig_atomic_t interrupt;

/* The write then fails with an error, and a save can clean up. */
static void ignore_write_signals(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

static void note_interrupt(int number)
{
    interrupt = number;
}

void system_hold_interrupts(bool hold)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        /* What nohup or a shell's & made us ignore stays ignored. */
        if (sigaction(numbers[i], NULL, &action) || action.sa_handler == SIG_IGN)
            continue;
        action.sa_handler = hold ? note_interrupt : SIG_DFL;
        action.sa_flags = 0; /* a call that waits must return, so that the flag is seen */
        (void)sigaction(numbers[i], &action, NULL);
    }
}

bool system_interrupted(void)
{
    return interrupt != 0;
}

static void exit_by_signal(int number)
{
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    exit(EXIT_FAILURE);
}

void system_exit_interrupted(void)
{
    exit_by_signal(interrupt);
}

void system_exit_unread(void)
{
    exit_by_signal(SIGPIPE);
}

#endif

/* ---- Streams and files ---------------------------------------------------------------------- */

int system_start(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    /* A closed standard stream would lend its number to a file being saved, and a warning would
     * land in the model. So fill its place with a descriptor that is open in the wrong direction:
     * using it still fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return errno;
    ignore_write_signals();
    (void)setlocale(LC_CTYPE, "");
    return 0;
}

system_file system_standard(int stream)
{
    return stream;
}

system_display system_display_of(system_file file)
{
    const char *term = getenv("TERM");
    const char *no_color = getenv("NO_COLOR");
    system_display display = {.terminal = isatty((int)file), .columns = SYSTEM_USUAL_COLUMNS};
    display.color =
        display.terminal && term && strcmp(term, "dumb") != 0 && !(no_color && *no_color);
    display.unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
#if defined(TIOCGWINSZ) && !defined(__EMSCRIPTEN__) /* where it throws under Node */
    struct winsize window;
    if (display.terminal && ioctl((int)file, TIOCGWINSZ, &window) == 0 && window.ws_col)
        display.columns = window.ws_col;
#endif
    return display;
}

/* After a failed call: is it worth another? A parent may hand down a non-blocking pipe. */
static bool try_again(system_file file, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    struct pollfd ready = {.fd = (int)file, .events = event};
    return poll(&ready, 1, -1) >= 0 || errno == EINTR;
}

int system_read(system_file file, void *buffer, size_t *size)
{
    ssize_t got;
    while ((got = read((int)file, buffer, *size)) < 0)
        if (!try_again(file, POLLIN))
            return errno;
    *size = (size_t)got;
    return 0;
}

int system_read_at(system_file file, uint64_t offset, void *buffer, size_t *size)
{
    ssize_t got;
    while ((got = pread((int)file, buffer, *size, (off_t)offset)) < 0)
        if (errno != EINTR)
            return errno;
    *size = (size_t)got;
    return 0;
}

int system_write(system_file file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct pollfd ready = {.fd = (int)file, .events = POLLOUT};
        if (system_interrupted() && poll(&ready, 1, LAST_WAIT_MS) == 0)
            return EINTR;
        ssize_t wrote = write((int)file, (const char *)bytes + done, size - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (!try_again(file, POLLOUT))
            return errno;
    }
    return 0;
}

bool system_is_whole_file(system_file file, uint64_t *size)
{
    struct stat status;
    if (fstat((int)file, &status) || !S_ISREG(status.st_mode) || lseek((int)file, 0, SEEK_CUR))
        return false;
    *size = (uint64_t)status.st_size;
    return true;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    /* Some WebAssembly hosts give every file the number 0. */
    return a->st_ino && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool system_names_standard(const char *path, int stream)
{
    struct stat named;
    struct stat standard;
    struct stat null;
    if (strcmp(path, "-") == 0 ? fstat(STDOUT_FILENO, &named) : stat(path, &named))
        return false;
    return fstat(stream, &standard) == 0 && is_same_file(&named, &standard) &&
           (stat("/dev/null", &null) || !is_same_file(&named, &null));
}

bool system_is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode));
}

bool system_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

int system_temporary(system_file *file)
{
#ifdef __wasi__
    (void)file;
    return ENOTSUP;
#else
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) /* /tmp is often memory */
        folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    char path[MAX_PATH_BYTES];
    if (snprintf(path, sizeof path, "%s/onnxsize-XXXXXX", folder) >= (int)sizeof path)
        return ENAMETOOLONG;
    *file = mkstemp(path);
    return *file < 0 || unlink(path) ? errno : 0;
#endif
}

const char *system_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

double system_seconds(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
