/* Mapping a file with mmap. WebAssembly has no mappings, so there nothing is mapped. */
#include "platform/posix.h"

#include "platform/file_map.h"

#if !defined(_WIN32) && ONS_FULL_SYSTEM

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"

#define MAP_ALIGNMENT (64 * ONS_KIB)

/* mmap promises only a page's alignment. So this reserves more room than it needs, puts the file at
 * an aligned address in that room, and gives the rest back. */
static void *map_aligned(int file, size_t size)
{
    const size_t taken = (size_t)ons_round_up(size, (uint64_t)sysconf(_SC_PAGESIZE));
    const size_t room_size = taken + MAP_ALIGNMENT;
    char *room = mmap(NULL, room_size, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    const size_t before = (MAP_ALIGNMENT - (uintptr_t)room % MAP_ALIGNMENT) % MAP_ALIGNMENT;
    if (mmap(room + before, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED) {
        (void)munmap(room, room_size);
        return NULL;
    }
    if (before)
        (void)munmap(room, before);
    (void)munmap(room + before + taken, MAP_ALIGNMENT - before);
    return room + before;
}

const void *ons_sys_map(ons_handle handle, size_t size)
{
    /* Where the system picks an address for huge pages, that one is better than ours. */
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)handle, 0);
    if (data == MAP_FAILED)
        return NULL;
    if ((uintptr_t)data % MAP_ALIGNMENT == 0)
        return data;
    (void)munmap(data, size);
    return map_aligned((int)handle, size);
}

void ons_sys_unmap(const void *data, size_t size)
{
    (void)munmap((void *)data, size);
}

uint64_t ons_sys_microseconds(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

#elif !defined(_WIN32)

uint64_t ons_sys_microseconds(void)
{
    return 0;
}

const void *ons_sys_map(ons_handle handle, size_t size)
{
    (void)handle, (void)size;
    return NULL;
}

void ons_sys_unmap(const void *data, size_t size)
{
    (void)data, (void)size;
}

#endif
