/* Only the kernel touches a mapping, so a full or failing disk gives an error and never a signal.
 */
#include "platform/posix.h"

#include "platform/mapped_write.h"

#if ONS_LINUX
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>
#endif

#if ONS_LINUX && !defined(__ANDROID__)

/* MADV_POPULATE_WRITE, which older headers lack and kernels before 5.14 refuse. */
enum { POPULATE_FOR_WRITING = 23 };

enum { ROOM_BYTES = 2 * ONS_MAPPING_BYTES };

/* These local file systems are faster so. A remote one might first download each page. */
static bool is_faster_mapped(ons_handle file)
{
    enum { EXT4 = 0xef53, XFS = 0x58465342, OVERLAY = 0x794c7630 };
    struct statfs volume;
    return !fstatfs((int)file, &volume) &&
           (volume.f_type == EXT4 || volume.f_type == XFS || volume.f_type == OVERLAY);
}

static bool open_mapping(ons_mapped_write *mapping, ons_handle file, uint64_t start)
{
    if (!is_faster_mapped(file))
        return false;
    /* A huge page needs an aligned address, and not every file system picks one. */
    char *room = mmap(NULL, ROOM_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return false;
    char *bytes = room + (ONS_MAPPING_BYTES - (uintptr_t)room % ONS_MAPPING_BYTES);
    *mapping = (ons_mapped_write){.room = room, .bytes = bytes, .start = start};
    return mmap(bytes, ONS_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, (int)file,
                (off_t)start) != MAP_FAILED &&
           !madvise(bytes, ONS_MAPPING_BYTES, MADV_HUGEPAGE) &&
           !madvise(bytes, ONS_MAPPING_BYTES, POPULATE_FOR_WRITING);
}

/* A memcpy that can fail. */
static bool fill_mapping(const ons_mapped_write *mapping, uint64_t offset, const void *bytes,
                         size_t size)
{
    const struct iovec to = {mapping->bytes + (offset - mapping->start), size};
    const struct iovec from = {(void *)bytes, size};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

bool ons_mapped_write_put(ons_mapped_write *mapping, ons_handle file, uint64_t file_size,
                          uint64_t offset, const void *bytes, size_t size)
{
    if (offset - mapping->start >= ONS_MAPPING_BYTES)
        ons_mapped_write_close(mapping);
    if (mapping->refused ||
        (!mapping->bytes && (offset % ONS_MAPPING_BYTES || file_size - offset < ONS_MAPPING_BYTES)))
        return false;
    mapping->refused = !(mapping->bytes || open_mapping(mapping, file, offset)) ||
                       !fill_mapping(mapping, offset, bytes, size);
    if (mapping->refused)
        ons_mapped_write_close(mapping);
    return !mapping->refused;
}

void ons_mapped_write_close(ons_mapped_write *mapping)
{
    if (mapping->bytes)
        (void)munmap(mapping->room, ROOM_BYTES);
    mapping->bytes = NULL;
}

#else

bool ons_mapped_write_put(ons_mapped_write *mapping, ons_handle file, uint64_t file_size,
                          uint64_t offset, const void *bytes, size_t size)
{
    (void)mapping, (void)file, (void)file_size, (void)offset, (void)bytes, (void)size;
    return false;
}

void ons_mapped_write_close(ons_mapped_write *mapping)
{
    (void)mapping;
}

#endif
