/* Only the kernel touches a window, so a full or failing disk gives an error and never a signal. */
#ifndef _WIN32
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#endif

#include "platform/mapped_write.h"

#ifdef __linux__
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>
#endif

#if defined(__linux__) && defined(MADV_POPULATE_WRITE)

enum { ROOM_BYTES = 2 * ONS_MAPPING_BYTES };

/* These are local, and gain by it. Another file system might first fetch each page from afar. */
static bool gains_by_windows(ons_handle file)
{
    enum { EXT4 = 0xef53, XFS = 0x58465342, OVERLAY = 0x794c7630 };
    struct statfs volume;
    return !fstatfs((int)file, &volume) &&
           (volume.f_type == EXT4 || volume.f_type == XFS || volume.f_type == OVERLAY);
}

static bool open_window(ons_mapped_write *window, ons_handle file, uint64_t start)
{
    if (!gains_by_windows(file))
        return false;
    /* A huge page needs an aligned address, and not every file system picks one. */
    char *room = mmap(NULL, ROOM_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return false;
    char *bytes = room + (ONS_MAPPING_BYTES - (uintptr_t)room % ONS_MAPPING_BYTES);
    *window = (ons_mapped_write){.room = room, .bytes = bytes, .start = start};
    return mmap(bytes, ONS_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, (int)file,
                (off_t)start) != MAP_FAILED &&
           !madvise(bytes, ONS_MAPPING_BYTES, MADV_HUGEPAGE) &&
           !madvise(bytes, ONS_MAPPING_BYTES, MADV_POPULATE_WRITE);
}

/* A memcpy that can fail. */
static bool fill_window(const ons_mapped_write *window, uint64_t offset, const void *bytes,
                        size_t size)
{
    const struct iovec to = {window->bytes + (offset - window->start), size};
    const struct iovec from = {(void *)bytes, size};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

bool ons_mapped_write_put(ons_mapped_write *window, ons_handle file, uint64_t file_size,
                          uint64_t offset, const void *bytes, size_t size)
{
    if (offset - window->start >= ONS_MAPPING_BYTES)
        ons_mapped_write_close(window);
    if (window->refused ||
        (!window->bytes && (offset % ONS_MAPPING_BYTES || file_size - offset < ONS_MAPPING_BYTES)))
        return false;
    window->refused = !(window->bytes || open_window(window, file, offset)) ||
                      !fill_window(window, offset, bytes, size);
    if (window->refused)
        ons_mapped_write_close(window);
    return !window->refused;
}

void ons_mapped_write_close(ons_mapped_write *window)
{
    if (window->bytes)
        (void)munmap(window->room, ROOM_BYTES);
    window->bytes = NULL;
}

#else

bool ons_mapped_write_put(ons_mapped_write *window, ons_handle file, uint64_t file_size,
                          uint64_t offset, const void *bytes, size_t size)
{
    (void)window, (void)file, (void)file_size, (void)offset, (void)bytes, (void)size;
    return false;
}

void ons_mapped_write_close(ons_mapped_write *window)
{
    (void)window;
}

#endif
