/* Mapping a whole file for reading, as posix_map.c and windows_map.c provide it. */
#ifndef ONS_PLATFORM_FILE_MAP_H
#define ONS_PLATFORM_FILE_MAP_H

#include "platform/system.h"

/* Maps the first `size` bytes of a file, at a multiple of 64 KiB. That is the largest alignment
 * that a save gives by default. The mapping outlives the handle. NULL if the system cannot do it:
 * the file system has no mappings, or the address space has no room. */
const void *ons_sys_map(ons_handle handle, size_t size);
void ons_sys_unmap(const void *data, size_t size);

/* A steady clock, which tells how long ago a mapped file was checked. */
uint64_t ons_sys_microseconds(void);

#endif
