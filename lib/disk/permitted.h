/* Opening a model's data files and side files on the disk. A file is opened only if it really lies
 * in a permitted folder, is the file that the model first saw there, and the model's own path still
 * holds the model. */
#ifndef ONS_DISK_PERMITTED_H
#define ONS_DISK_PERMITTED_H

#include "disk/file.h"
#include "model/model.h"

/* The folders under which a file may lie. */
enum {
    ONS_DATA_FOLDER,    /* what locations are relative to */
    ONS_TARGET_FOLDER,  /* where the model file really lives, if it was opened through a link */
    ONS_ALLOWED_FOLDER, /* the caller's choice */
    ONS_HOME_FOLDER,    /* where the model file was opened; only for side files */
    ONS_FOLDER_ROLES
};

typedef struct ons_disk_folder {
    ons_folder core; /* first, so that a pointer to either is a pointer to both */
    const onnxsize_model *model;
    const char *paths[ONS_FOLDER_ROLES]; /* real paths; "" where there is none */
    ons_map blobs; /* the real paths of permitted files in Hugging Face's cache */
    ons_arena arena;
} ons_disk_folder;

/* The `open` and `close` of an ons_disk_folder. */
onnxsize_status ons_permitted_open(const ons_folder *core, uint32_t file, onnxsize_source *source,
                                   uint32_t *found, onnxsize_error *error);
void ons_permitted_close(void *user, onnxsize_source *source);

/* Remembers the file that is at a place now, so that any other is refused later. */
void ons_permitted_remember(const ons_disk_folder *folder, uint32_t file);

#endif
