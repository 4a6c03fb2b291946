/* The files that a source refers to, each listed once. */
#ifndef ONS_INDEX_FILE_LIST_H
#define ONS_INDEX_FILE_LIST_H

#include "base/error.h"
#include "base/map.h"

/* A file that the source refers to. */
typedef struct ons_file {
    const char *location; /* normalized */
    const char *spelled;  /* as the model has it, if normalizing could change the file */
    uint64_t bytes;       /* the end of its last range */
    uint32_t first;       /* the first file with this `location` and kind, however spelled */
    uint8_t form;         /* ONS_LOCATION_* of index/location.h */
    uint8_t kind;         /* ONNXSIZE_FILE_* */
    bool overlaps;        /* a range begins before an earlier one ends, so some may overlap */
    bool used_from_start; /* a tensor begins at its first byte */
    /* That tensor has wide elements, so it is not itself a file of some other format. */
    bool begins_with_numbers;
} ons_file;

typedef ONS_ARRAY(ons_file) ons_files;

/* What listing needs while a source is opened. `known` begins empty, and the caller frees it. */
typedef struct ons_file_lister {
    const onnxsize_allocator *heap;
    ons_arena *arena;
    ons_files *files;
    ons_map known;
} ons_file_lister;

/* Sets `*file` to the number of the file at `location`, and lists that file if it is new. It uses
 * `location` as room to work in. */
onnxsize_status ons_list_file(ons_file_lister *lister, ons_bytes *location, uint8_t kind,
                              uint32_t *file, onnxsize_error *error);

#endif
