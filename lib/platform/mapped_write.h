/* Linux's file systems let one write at a time into a file. Meanwhile another thread can fill
 * a mapped piece of it. It is only ever a short cut: whatever goes wrong with
 * it, the caller writes the same bytes in the ordinary way, and gets the real error from that. */
#ifndef ONS_PLATFORM_MAPPED_WRITE_H
#define ONS_PLATFORM_MAPPED_WRITE_H

#include "platform/system.h"

/* A huge page. Mappings begin at multiples of this. */
enum { ONS_MAPPING_BYTES = 2 << 20 };

/* Begins as all zeros, and serves one file until it is closed. */
typedef struct ons_mapped_write {
    char *bytes; /* NULL while it is closed */
    char *room;  /* the addresses set aside around it */
    uint64_t start;
    bool refused; /* after one failure it is not tried again */
} ons_mapped_write;

/* Puts bytes into a file of `file_size` reserved bytes, or gives false. They must not cross a
 * multiple of ONS_MAPPING_BYTES, and no other thread may write to the mapping that holds them. */
bool ons_mapped_write_put(ons_mapped_write *mapping, ons_handle file, uint64_t file_size,
                          uint64_t offset, const void *bytes, size_t size);
void ons_mapped_write_close(ons_mapped_write *mapping);

#endif
