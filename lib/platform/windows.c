/* The system layer for Windows. Files are opened so that others can rename and remove them. */
#include "platform/system.h"

#ifdef _WIN32

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

#include <process.h>
#include <string.h>
#include <wchar.h>

#include "base/arith.h"
#include "platform/path.h"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* Network drives fail larger transfers. */
#define LARGEST_WINDOWS_TRANSFER (16 * ONS_MIB)

/* The prefixes that lift the limit of 260 characters, for a drive and for a share. */
#define LONG_DRIVE L"\\\\?\\"
#define LONG_SHARE L"\\\\?\\UNC\\"
enum { DRIVE_PREFIX = 4, SHARE_PREFIX = 8, SUFFIX_ROOM = 24 };

typedef struct wide_path {
    wchar_t text[SHARE_PREFIX + ONS_PATH_TOO_LONG + SUFFIX_ROOM];
} wide_path;

/* Wide paths are too large for a small stack. They come from the heap on which Windows itself
 * converts each path. NULL if there is no memory. */
static wide_path *new_wide_paths(size_t count)
{
    return HeapAlloc(GetProcessHeap(), 0, count * sizeof(wide_path));
}

/* Frees them, and passes `code` on. */
static int free_wide_paths(wide_path *paths, int code)
{
    if (paths)
        (void)HeapFree(GetProcessHeap(), 0, paths);
    return code;
}

static int last_errno(void)
{
    static const struct {
        uint16_t windows;
        uint16_t posix;
    } codes[] = {
        {ERROR_FILE_NOT_FOUND, ENOENT},
        {ERROR_PATH_NOT_FOUND, ENOENT},
        {ERROR_INVALID_DRIVE, ENOENT},
        {ERROR_BAD_NETPATH, ENOENT},
        {ERROR_BAD_NET_NAME, ENOENT},
        {ERROR_INVALID_NAME, EINVAL},
        {ERROR_DIRECTORY, ENOTDIR},
        {ERROR_ACCESS_DENIED, EACCES},
        {ERROR_WRITE_PROTECT, EROFS},
        {ERROR_SHARING_VIOLATION, EBUSY},
        {ERROR_LOCK_VIOLATION, EBUSY},
        {ERROR_USER_MAPPED_FILE, EBUSY},
        {ERROR_FILE_EXISTS, EEXIST},
        {ERROR_ALREADY_EXISTS, EEXIST},
        {ERROR_DIR_NOT_EMPTY, ENOTEMPTY},
        {ERROR_NOT_SAME_DEVICE, EXDEV},
        {ERROR_DISK_FULL, ENOSPC},
        {ERROR_HANDLE_DISK_FULL, ENOSPC},
        {ERROR_FILE_TOO_LARGE, EFBIG},
        {ERROR_BROKEN_PIPE, EPIPE},
        {ERROR_NO_DATA, EPIPE},
        {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
        {ERROR_TOO_MANY_OPEN_FILES, EMFILE},
        {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
        {ERROR_CANT_RESOLVE_FILENAME, ELOOP},
        {ERROR_NO_UNICODE_TRANSLATION, EILSEQ},
    };
    const DWORD last = GetLastError();
    for (size_t i = 0; i < ONS_LENGTH(codes); i++)
        if (codes[i].windows == last)
            return codes[i].posix;
    return EIO;
}

static int errno_unless(BOOL succeeded)
{
    return succeeded ? 0 : last_errno();
}

/* The absolute UTF-16 form of a path, which may be long. Uses `wide[1]` as room to work in. */
static int widen(const char *path, wide_path *wide)
{
    if (!wide)
        return ENOMEM;
    wchar_t *given = wide[1].text;
    if (!*path)
        return ENOENT;
    if (strlen(path) >= ONS_PATH_TOO_LONG)
        return ENAMETOOLONG;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, ONS_PATH_TOO_LONG))
        return last_errno();
    wchar_t *full = wide->text + SHARE_PREFIX;
    const DWORD length = GetFullPathNameW(given, ONS_PATH_TOO_LONG, full, NULL);
    if (!length || length >= ONS_PATH_TOO_LONG)
        return length ? ENAMETOOLONG : last_errno();
    const wchar_t *prefix = LONG_DRIVE;
    if (full[0] == L'\\') {
        const bool has_prefix = (full[2] == L'?' || full[2] == L'.') && full[3] == L'\\';
        prefix = has_prefix ? L"" : LONG_SHARE;
        full += has_prefix ? 0 : 2;
    }
    wmemcpy(wide->text, prefix, wcslen(prefix));
    wmemmove(wide->text + wcslen(prefix), full, wcslen(full) + 1);
    return 0;
}

static int narrow(const wchar_t *wide, ons_path *path)
{
    if (WideCharToMultiByte(CP_UTF8, 0, wide, -1, path->text, ONS_PATH_TOO_LONG, NULL, NULL))
        return 0;
    return ENAMETOOLONG;
}

static int create_file(const char *path, DWORD access, DWORD disposition, DWORD flags,
                       ons_handle *handle)
{
    wide_path *wide = new_wide_paths(2);
    const int code = widen(path, wide);
    const DWORD share = flags & FILE_FLAG_DELETE_ON_CLOSE ? 0 : SHARE_ALL;
    *handle =
        code ? ONS_CLOSED
             : (ons_handle)CreateFileW(wide->text, access, share, NULL, disposition, flags, NULL);
    return free_wide_paths(wide, code ? code : errno_unless(*handle != ONS_CLOSED));
}

/* Opens a file, a folder or a link itself, without access to its contents. */
static int open_entry(const char *path, DWORD access, bool follow, ons_handle *handle)
{
    const DWORD flags = FILE_FLAG_BACKUP_SEMANTICS | (follow ? 0 : FILE_FLAG_OPEN_REPARSE_POINT);
    return create_file(path, access | FILE_READ_ATTRIBUTES, OPEN_EXISTING, flags, handle);
}

static uint64_t from_halves(DWORD high, DWORD low)
{
    return (uint64_t)high << 32 | low;
}

int ons_sys_stat_open(ons_handle handle, ons_stat *result)
{
    *result = (ons_stat){0};
    if (GetFileType((HANDLE)handle) != FILE_TYPE_DISK) {
        result->kind = ONS_STREAM;
        return 0;
    }
    BY_HANDLE_FILE_INFORMATION found;
    if (!GetFileInformationByHandle((HANDLE)handle, &found))
        return last_errno();
    /* Other reparse points, such as cloud placeholders, are the files that they appear to be. */
    enum { NAMES_ANOTHER_FILE = 0x20000000 };
    FILE_ATTRIBUTE_TAG_INFO tag = {0};
    if (found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)
        (void)GetFileInformationByHandleEx((HANDLE)handle, FileAttributeTagInfo, &tag, sizeof tag);
    result->kind = tag.ReparseTag & NAMES_ANOTHER_FILE                 ? ONS_LINK
                   : found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? ONS_FOLDER
                                                                       : ONS_REGULAR;
    result->links = found.nNumberOfLinks;
    result->identity[0] = found.dwVolumeSerialNumber;
    result->identity[1] = from_halves(found.nFileIndexHigh, found.nFileIndexLow);
    /* On ReFS only the 128-bit ID is unique. FILE_ID_INFO is spelled out for older headers, and a
     * file system without such IDs fails the call or gives zero. */
    enum { FILE_ID_CLASS = 18 };
    uint64_t id[3] = {0};
    if (GetFileInformationByHandleEx((HANDLE)handle, (FILE_INFO_BY_HANDLE_CLASS)FILE_ID_CLASS, id,
                                     sizeof id) &&
        (id[1] | id[2]) && (id[1] & id[2]) != UINT64_MAX)
        memcpy(&result->identity[1], &id[1], 2 * sizeof *id);
    result->size = from_halves(found.nFileSizeHigh, found.nFileSizeLow);
    result->modified =
        from_halves(found.ftLastWriteTime.dwHighDateTime, found.ftLastWriteTime.dwLowDateTime);
    return 0;
}

int ons_sys_stat(const char *path, bool follow, ons_stat *result)
{
    *result = (ons_stat){0};
    wide_path *wide = new_wide_paths(2);
    int code = widen(path, wide);
    /* Opening a device or a pipe, even to look at it, would connect to it. */
    if (!code && !wcsncmp(wide->text, L"\\\\.\\", DRIVE_PREFIX) && !wcschr(wide->text, L':')) {
        result->kind = ONS_STREAM;
        return free_wide_paths(wide, 0);
    }
    ons_handle handle = ONS_CLOSED;
    if (!code)
        code = open_entry(path, 0, follow, &handle);
    if (!code)
        code = ons_sys_stat_open(handle, result);
    (void)ons_sys_close(&handle);
    return free_wide_paths(wide, code);
}

static int find_real_path(const char *path, wide_path *wide, ons_path *real)
{
    ons_handle handle = ONS_CLOSED;
    int code = open_entry(path, 0, true, &handle);
    if (code)
        return code;
    const DWORD length =
        GetFinalPathNameByHandleW((HANDLE)handle, wide->text, ONS_PATH_TOO_LONG, 0);
    (void)ons_sys_close(&handle);
    /* Some virtual drives cannot tell, and have no links either. */
    code = !length ? widen(path, wide) : length >= ONS_PATH_TOO_LONG ? ENAMETOOLONG : 0;
    if (code)
        return code;
    wchar_t *start = wide->text + DRIVE_PREFIX;
    if (!wcsncmp(wide->text, LONG_SHARE, SHARE_PREFIX)) {
        start = wide->text + SHARE_PREFIX - 2;
        *start = L'\\';
    }
    for (wchar_t *slash = start; (slash = wcschr(slash, L'\\')) != NULL;)
        *slash = L'/';
    return narrow(start, real);
}

int ons_sys_real_path(const char *path, ons_path *real)
{
    wide_path *wide = new_wide_paths(2);
    return free_wide_paths(wide, wide ? find_real_path(path, wide, real) : ENOMEM);
}

int ons_sys_read_link(const char *path, ons_path *target)
{
    return ons_sys_real_path(path, target);
}

int ons_sys_open(const char *path, ons_access access, ons_handle *handle)
{
    const bool existing = access == ONS_TO_READ || access == ONS_TO_STREAM;
    int code = create_file(path, access == ONS_TO_READ ? GENERIC_READ : GENERIC_WRITE,
                           existing ? OPEN_EXISTING : OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, handle);
    /* Not CREATE_ALWAYS, which refuses a hidden file. */
    if (!code && access == ONS_TO_OVERWRITE)
        code = errno_unless(SetEndOfFile((HANDLE)*handle));
    if (code)
        (void)ons_sys_close(handle);
    return code;
}

int ons_sys_close(ons_handle *handle)
{
    const int code = errno_unless(*handle == ONS_CLOSED || CloseHandle((HANDLE)*handle));
    *handle = ONS_CLOSED;
    return code;
}

static OVERLAPPED position_at(uint64_t offset)
{
    OVERLAPPED position = {0};
    position.Offset = (DWORD)offset;
    position.OffsetHigh = (DWORD)(offset >> 32);
    return position;
}

int ons_sys_read(ons_handle handle, uint64_t offset, void *buffer, size_t *size)
{
    OVERLAPPED position = position_at(offset);
    const DWORD wanted = (DWORD)ons_clamp(*size, LARGEST_WINDOWS_TRANSFER);
    DWORD moved = 0;
    const BOOL done = ReadFile((HANDLE)handle, buffer, wanted, &moved, &position);
    *size = moved;
    return errno_unless(done || GetLastError() == ERROR_HANDLE_EOF);
}

int ons_sys_write(ons_handle handle, uint64_t offset, const void *bytes, size_t *size)
{
    OVERLAPPED position = position_at(offset);
    const DWORD wanted = (DWORD)ons_clamp(*size, LARGEST_WINDOWS_TRANSFER);
    DWORD moved = 0;
    const BOOL done =
        WriteFile((HANDLE)handle, bytes, wanted, &moved, offset == ONS_NEXT ? NULL : &position);
    *size = moved;
    return !done ? last_errno() : moved ? 0 : ENOSPC;
}

bool ons_sys_clone(ons_handle from, uint64_t from_offset, ons_handle to, uint64_t to_offset,
                   uint64_t size)
{
    (void)from, (void)from_offset, (void)to, (void)to_offset, (void)size;
    return false;
}

bool ons_sys_is_cached(ons_handle handle, uint64_t offset)
{
    (void)handle, (void)offset;
    return true;
}

void ons_sys_expect_sequential(ons_handle handle)
{
    (void)handle;
}

int ons_sys_reserve(ons_handle handle, uint64_t offset, uint64_t size)
{
    FILE_END_OF_FILE_INFO end;
    end.EndOfFile.QuadPart = (LONGLONG)(offset + size);
    const int code = errno_unless(
        SetFileInformationByHandle((HANDLE)handle, FileEndOfFileInfo, &end, sizeof end));
    return code == ENOSPC || code == EFBIG ? code : 0;
}

uint64_t ons_sys_free_space(const char *folder)
{
    wide_path *wide = new_wide_paths(2);
    ULARGE_INTEGER available;
    bool known = !widen(folder, wide);
    if (known) {
        /* A share is known only with its last backslash. */
        wchar_t *end = wide->text + wcslen(wide->text);
        if (end[-1] != L'\\')
            wmemcpy(end, L"\\", 2);
        known = GetDiskFreeSpaceExW(wide->text, &available, NULL, NULL);
    }
    (void)free_wide_paths(wide, 0);
    return known ? available.QuadPart : UINT64_MAX;
}

void ons_sys_start_sync(ons_handle handle, uint64_t offset, uint64_t size)
{
    (void)handle;
    (void)offset;
    (void)size;
}

int ons_sys_sync(ons_handle handle)
{
    return errno_unless(FlushFileBuffers((HANDLE)handle));
}

int ons_sys_sync_folder(const char *path)
{
    /* NTFS can do this and most other file systems refuse, each with a code of its own. */
    ons_handle handle = ONS_CLOSED;
    if (!open_entry(path, GENERIC_WRITE, true, &handle))
        (void)FlushFileBuffers((HANDLE)handle);
    (void)ons_sys_close(&handle);
    return 0;
}

/* Calls `act` with the wide forms of one or two paths, and one more as room to work in. */
static int with_wide_paths(const char *first, const char *second, int (*act)(wide_path wide[3]))
{
    wide_path *wide = new_wide_paths(3);
    int code = widen(first, wide);
    if (!code && second)
        code = widen(second, wide + 1);
    return free_wide_paths(wide, code ? code : act(wide));
}

static int copy_wide_permissions(wide_path wide[3])
{
    const DWORD attributes = GetFileAttributesW(wide[0].text);
    const DWORD kept = attributes & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_HIDDEN);
    if (attributes == INVALID_FILE_ATTRIBUTES ||
        (kept && !SetFileAttributesW(wide[1].text, kept | FILE_ATTRIBUTE_ARCHIVE)))
        return last_errno();
    /* Not every file system has access lists. There is room for one of some 200 entries. */
    DWORD needed = 0;
    if (GetFileSecurityW(wide[0].text, DACL_SECURITY_INFORMATION, &wide[2], sizeof *wide, &needed))
        (void)SetFileSecurityW(wide[1].text, DACL_SECURITY_INFORMATION, &wide[2]);
    return 0;
}

int ons_sys_copy_permissions(ons_handle handle, const char *path, const char *like)
{
    (void)handle;
    return with_wide_paths(like, path, copy_wide_permissions);
}

/* A new folder and its files inherit the access list of its parent. */
void ons_sys_share_folder(const char *path, const char *parent)
{
    (void)path, (void)parent;
}

void ons_sys_share_file(ons_handle handle)
{
    (void)handle;
}

/* A volume that is mounted on a folder is a link here, which paths are checked for anyway. */
bool ons_sys_is_mount_point(const char *path)
{
    (void)path;
    return false;
}

/* From Windows 10 on, NTFS can replace a file that is open or read-only. The structure and its
 * numbers are spelled out because older headers lack them. */
static bool rename_over_open_file(const char *from, const char *to)
{
    enum { RENAME_INFO_EX = 22, REPLACE = 1, POSIX_SEMANTICS = 2, IGNORE_READONLY = 0x40 };
    wide_path *room = new_wide_paths(3);
    struct {
        DWORD flags;
        HANDLE root;
        DWORD name_bytes;
        wide_path name[2];
    } *request = (void *)room;
    ons_handle handle = ONS_CLOSED;
    bool done = room && !widen(to, request->name) && !open_entry(from, DELETE, false, &handle);
    if (done) {
        request->flags = REPLACE | POSIX_SEMANTICS | IGNORE_READONLY;
        request->root = NULL;
        request->name_bytes = (DWORD)(wcslen(request->name->text) * sizeof(wchar_t));
        done = SetFileInformationByHandle((HANDLE)handle, (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX,
                                          request, sizeof *request);
    }
    (void)ons_sys_close(&handle);
    return free_wide_paths(room, done);
}

static int rename_wide(wide_path wide[3])
{
    return errno_unless(MoveFileExW(wide[0].text, wide[1].text, MOVEFILE_REPLACE_EXISTING));
}

int ons_sys_rename(const char *from, const char *to)
{
    const int code = with_wide_paths(from, to, rename_wide);
    return code == EACCES && rename_over_open_file(from, to) ? 0 : code;
}

static bool has_unique_name(const wide_path *wide)
{
    return wcschr(wcsrchr(wide->text, L'\\'), L'~');
}

/* A removed file can keep its name for as long as it is open, so it first gets one of its own. */
static void give_unique_name(const char *path, wide_path wide[2])
{
    ons_stat found;
    if (ons_sys_stat(path, false, &found) || has_unique_name(wide))
        return;
    wide[1] = wide[0];
    wchar_t *end = wide[1].text + wcslen(wide[1].text);
    *end++ = L'~';
    for (uint64_t rest = found.identity[1]; rest; rest /= 10)
        *end++ = (wchar_t)(L'0' + rest % 10);
    *end = L'\0';
    if (MoveFileExW(wide[0].text, wide[1].text, 0))
        wide[0] = wide[1];
}

int ons_sys_remove(const char *path)
{
    wide_path *wide = new_wide_paths(2);
    int code = widen(path, wide);
    if (code)
        return free_wide_paths(wide, code);
    give_unique_name(path, wide);
    code = errno_unless(DeleteFileW(wide->text));
    if (code == EACCES && SetFileAttributesW(wide->text, FILE_ATTRIBUTE_NORMAL))
        code = errno_unless(DeleteFileW(wide->text));
    /* Under its own name it is in nobody's way, and a later removal tries again. */
    return free_wide_paths(wide, has_unique_name(wide) ? 0 : code);
}

static int make_wide_folder(wide_path wide[3])
{
    return errno_unless(CreateDirectoryW(wide->text, NULL));
}

int ons_sys_make_folder(const char *path, bool owner_only)
{
    (void)owner_only; /* files take their access lists from the folder, so it keeps its parent's */
    return with_wide_paths(path, NULL, make_wide_folder);
}

static int remove_wide_folder(wide_path wide[3])
{
    return errno_unless(RemoveDirectoryW(wide->text));
}

int ons_sys_remove_folder(const char *path)
{
    return with_wide_paths(path, NULL, remove_wide_folder);
}

int ons_sys_list(const char *folder, int (*visit)(void *user, const char *name), void *user)
{
    wide_path *pattern = new_wide_paths(2);
    int code = widen(folder, pattern);
    if (code)
        return free_wide_paths(pattern, code);
    wmemcpy(pattern->text + wcslen(pattern->text), L"\\*", ONS_LENGTH(L"\\*"));
    WIN32_FIND_DATAW entry;
    HANDLE listing = FindFirstFileW(pattern->text, &entry);
    if (listing == INVALID_HANDLE_VALUE)
        return free_wide_paths(pattern, last_errno());
    ons_path *name = (ons_path *)&pattern[1];
    do {
        code = narrow(entry.cFileName, name);
        if (!code)
            code = visit(user, name->text);
    } while (!code && FindNextFileW(listing, &entry));
    if (!code && GetLastError() != ERROR_NO_MORE_FILES)
        code = last_errno();
    (void)FindClose(listing);
    return free_wide_paths(pattern, code);
}

int ons_sys_lock(const char *folder, bool shared, ons_lock *lock)
{
    (void)shared;
    ons_path path;
    return create_file(ons_path_join(&path, folder, ONS_LOCK_FILE), GENERIC_WRITE | DELETE,
                       OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, &lock->file);
}

void ons_sys_unlock(const char *folder, ons_lock *lock)
{
    (void)folder;
    (void)ons_sys_close(&lock->file);
}

/* Windows cannot lock a folder, so the lock is a mutex that is named after its identity. */
int ons_sys_lock_folder(const char *path, const ons_stat *folder, ons_handle *handle)
{
    enum { HEX_DIGITS = 2 * sizeof folder->identity, LONGEST_PREFIX = 24 };
    wchar_t name[LONGEST_PREFIX + HEX_DIGITS] = L"Global\\onnxsize-";
    wchar_t *digits = name + wcslen(name);
    const uint8_t *bytes = (const uint8_t *)folder->identity;
    for (size_t i = 0; i < HEX_DIGITS; i++)
        digits[i] = L"0123456789abcdef"[bytes[i / 2] >> (i % 2 * 4) & 15];
    (void)path;
    *handle = ONS_CLOSED;
    HANDLE mutex = CreateMutexW(NULL, FALSE, name);
    if (!mutex) {
        /* We may not open another user's mutex, which exists only while that user holds it. In a
         * sandbox we may make none at all. */
        HANDLE any = CreateMutexW(NULL, FALSE, L"Global\\onnxsize-trial");
        return any && CloseHandle(any) ? EBUSY : ENOLCK;
    }
    const DWORD result = WaitForSingleObject(mutex, 0);
    if (result == WAIT_OBJECT_0 || result == WAIT_ABANDONED) {
        *handle = (ons_handle)mutex;
        return 0;
    }
    (void)CloseHandle(mutex);
    return EBUSY;
}

void ons_sys_unlock_folder(ons_handle *handle)
{
    if (*handle != ONS_CLOSED)
        (void)ReleaseMutex((HANDLE)*handle);
    (void)ons_sys_close(handle);
}

void ons_sys_sleep(uint32_t milliseconds)
{
    Sleep(milliseconds);
}

uint32_t ons_sys_processors(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

static unsigned __stdcall run_windows_thread(void *started)
{
    const ons_thread *thread = started;
    thread->run(thread->user);
    return 0;
}

bool ons_sys_start(ons_thread *thread)
{
    const uintptr_t started = _beginthreadex(NULL, 0, run_windows_thread, thread, 0, NULL);
    thread->id = (HANDLE)started;
    return started != 0;
}

void ons_sys_join(ons_thread *thread)
{
    (void)WaitForSingleObject(thread->id, INFINITE);
    (void)CloseHandle(thread->id);
}

void ons_sys_enter(ons_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void ons_sys_leave(ons_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

#endif
