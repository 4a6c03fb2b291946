/* A folder on the disk as the core sees it: where each of a model's files is, and calls to open
 * them. lib/disk makes one, so the core needs no operating system. */
#ifndef ONS_MODEL_FOLDER_CALLS_H
#define ONS_MODEL_FOLDER_CALLS_H

#include "model/shared.h"

#include "base/error.h"

/* Where one of the model's files is looked for. */
typedef struct ons_place {
    const char *path; /* absolute; NULL if the location cannot be a file's name */
    uint8_t form;     /* the location's ONS_LOCATION_* flags, as it was read to give `path` */
    bool named;       /* the caller named this very file, so its location plays no part */
    bool at_home;     /* a side file beside the model file, while the data files are elsewhere */
    ons_once stamp;   /* of the first whole file that was seen there, cut to a pointer's width */
} ons_place;

/* What only opening a file shows about its location. These continue the ONS_LOCATION_* flags. */
enum {
    ONS_FOUND_LINK = 1 << 8,           /* the file is a symbolic or hard link */
    ONS_FOUND_LINKED_FOLDER = 1 << 9,  /* a folder on the way is a link */
    ONS_FOUND_MISSING_FOLDER = 1 << 10 /* a ".." follows something that is no folder */
};

typedef struct ons_folder {
    ons_place *places; /* one for each file of the index */
    bool any_location; /* the caller has allowed another folder, so a location may lead outside */
    /* Opens a file whose location is allowed, and adds ONS_FOUND_* flags to `*found`. */
    onnxsize_status (*open)(const struct ons_folder *folder, uint32_t file, onnxsize_source *source,
                            uint32_t *found, onnxsize_error *error);
    onnxsize_close_fn close;
    void (*free)(struct ons_folder *folder);
    struct ons_folder *earlier; /* the previous folder, whose paths a caller may hold */
} ons_folder;

#endif
