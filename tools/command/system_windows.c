/* system.h for Windows. It uses handles and not the C runtime's streams, so no byte is ever
 * translated. */
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <shellapi.h>

enum { MAX_TRANSFER = 1 << 30 }; /* a count that fits a DWORD */

static volatile LONG interrupt;

static int last_errno(void)
{
    switch (GetLastError()) {
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
    case ERROR_PIPE_NOT_CONNECTED:
        return EPIPE;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_ACCESS_DENIED:
        return EACCES;
    case ERROR_INVALID_HANDLE:
        return EBADF;
    case ERROR_PATH_NOT_FOUND:
    case ERROR_DIRECTORY:
        return ENOENT;
    default:
        return EIO;
    }
}

/* The arguments live as long as the process. */
int system_start(int *argc, char ***argv)
{
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    *argv = wide ? calloc((size_t)*argc + 1, sizeof **argv) : NULL;
    int result = *argv ? 0 : ENOMEM;
    for (int i = 0; !result && i < *argc; i++) {
        int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        (*argv)[i] = malloc((size_t)size);
        if (!(*argv)[i])
            result = ENOMEM;
        else if (!WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, (*argv)[i], size, NULL, NULL))
            result = EILSEQ;
    }
    LocalFree(wide);
    return result;
}

system_file system_standard(int stream)
{
    static const DWORD handles[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    return (system_file)GetStdHandle(handles[stream]);
}

system_display system_display_of(system_file file)
{
    DWORD mode = 0;
    system_display display = {.columns = SYSTEM_USUAL_COLUMNS};
    display.terminal = GetConsoleMode((HANDLE)file, &mode);
    display.unicode = display.terminal;
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (display.terminal && GetConsoleScreenBufferInfo((HANDLE)file, &screen)) {
        display.columns = screen.srWindow.Right - screen.srWindow.Left + 1;
        display.color = (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) &&
                        GetEnvironmentVariableW(L"NO_COLOR", NULL, 0) <= 1;
    }
    return display;
}

static DWORD transfer_size(size_t size)
{
    return size < MAX_TRANSFER ? (DWORD)size : MAX_TRANSFER;
}

static int read_file(system_file file, OVERLAPPED *position, void *buffer, size_t *size)
{
    DWORD got = 0;
    if (!ReadFile((HANDLE)file, buffer, transfer_size(*size), &got, position) &&
        GetLastError() != ERROR_BROKEN_PIPE && GetLastError() != ERROR_HANDLE_EOF)
        return last_errno();
    *size = got;
    return 0;
}

int system_read(system_file file, void *buffer, size_t *size)
{
    return read_file(file, NULL, buffer, size);
}

int system_read_at(system_file file, uint64_t offset, void *buffer, size_t *size)
{
    OVERLAPPED position = {0};
    position.Offset = (DWORD)offset;
    position.OffsetHigh = (DWORD)(offset >> 32);
    return read_file(file, &position, buffer, size);
}

static int write_file(system_file file, const char *bytes, size_t size)
{
    DWORD wrote = 0;
    for (size_t done = 0; done < size; done += wrote)
        if (!WriteFile((HANDLE)file, bytes + done, transfer_size(size - done), &wrote, NULL))
            return last_errno();
    return 0;
}

int system_write(system_file file, const void *bytes, size_t size)
{
    DWORD mode;
    if (!GetConsoleMode((HANDLE)file, &mode))
        return write_file(file, bytes, size);
    /* The code page outlives the process, so it is UTF-8 only for the moment. */
    UINT code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    int result = write_file(file, bytes, size);
    SetConsoleOutputCP(code_page);
    return result;
}

bool system_is_whole_file(system_file file, uint64_t *size)
{
    LARGE_INTEGER zero = {0};
    LARGE_INTEGER position;
    LARGE_INTEGER length;
    if (GetFileType((HANDLE)file) != FILE_TYPE_DISK ||
        !SetFilePointerEx((HANDLE)file, zero, &position, FILE_CURRENT) || position.QuadPart ||
        !GetFileSizeEx((HANDLE)file, &length))
        return false;
    *size = (uint64_t)length.QuadPart;
    return true;
}

/* Windows has no path for a standard stream, and opening a named pipe to ask would use it up. */
bool system_names_standard(const char *path, int stream)
{
    return strcmp(path, "-") == 0 && system_standard(SYSTEM_OUTPUT) == system_standard(stream);
}

bool system_is_stream(const char *path)
{
    return _strnicmp(path, "\\\\.\\pipe\\", strlen("//./pipe/")) == 0 ||
           _strnicmp(path, "//./pipe/", strlen("//./pipe/")) == 0;
}

bool system_is_folder(const char *path)
{
    int count = MultiByteToWideChar(CP_UTF8, 0, path, -1, NULL, 0);
    wchar_t *wide = count ? calloc((size_t)count, sizeof *wide) : NULL;
    DWORD attributes = INVALID_FILE_ATTRIBUTES;
    /* Asking about a pipe would use up a connection to it. */
    if (wide && !system_is_stream(path) && MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, count))
        attributes = GetFileAttributesW(wide);
    free(wide);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

int system_temporary(system_file *file)
{
    wchar_t folder[MAX_PATH + 1];
    wchar_t path[MAX_PATH];
    if (!GetTempPathW(MAX_PATH + 1, folder) || !GetTempFileNameW(folder, L"ons", 0, path))
        return last_errno();
    HANDLE handle = CreateFileW(path, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING,
                                FILE_FLAG_DELETE_ON_CLOSE, NULL);
    *file = (system_file)handle;
    if (handle != INVALID_HANDLE_VALUE)
        return 0;
    int result = last_errno();
    DeleteFileW(path);
    return result;
}

static BOOL WINAPI note_interrupt(DWORD event)
{
    InterlockedExchange(&interrupt, 1);
    /* When the window closes, returning ends the process: leave it the time to clean up. */
    if (event == CTRL_CLOSE_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

void system_hold_interrupts(bool hold)
{
    SetConsoleCtrlHandler(note_interrupt, hold);
}

bool system_interrupted(void)
{
    return InterlockedCompareExchange(&interrupt, 0, 0) != 0;
}

void system_exit_interrupted(void)
{
    ExitProcess(STATUS_CONTROL_C_EXIT);
}

void system_exit_unread(void)
{
    exit(EXIT_FAILURE);
}

const char *system_base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/' || *path == '\\' || *path == ':')
            name = path + 1;
    return name;
}

double system_seconds(void)
{
    return (double)GetTickCount64() / 1e3;
}
