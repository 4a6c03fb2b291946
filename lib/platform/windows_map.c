/* Mapping a file on Windows, where every view begins at a multiple of 64 KiB. A mapped file can be
 * renamed, and cannot be cut short. */
#include "platform/file_map.h"

#ifdef _WIN32

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

const void *ons_sys_map(ons_handle handle, size_t size)
{
    HANDLE section = CreateFileMappingW((HANDLE)handle, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return NULL;
    const void *data = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
    (void)CloseHandle(section);
    return data;
}

void ons_sys_unmap(const void *data, size_t size)
{
    (void)size;
    (void)UnmapViewOfFile(data);
}

uint64_t ons_sys_microseconds(void)
{
    LARGE_INTEGER count;
    LARGE_INTEGER per_second;
    (void)QueryPerformanceCounter(&count);
    (void)QueryPerformanceFrequency(&per_second);
    return (uint64_t)(count.QuadPart / per_second.QuadPart * 1000000 +
                      count.QuadPart % per_second.QuadPart * 1000000 / per_second.QuadPart);
}

#endif
