/* What the steps of one save share. It is on the heap, since its paths would fill a small stack. */
#ifndef ONS_FILES_SAVE_STATE_H
#define ONS_FILES_SAVE_STATE_H

#include "disk/file.h"
#include "files/stage.h"
#include "plan/plan.h"

/* A file that the save makes: an output of the plan or, after those, a copy of a side file. */
typedef struct ons_new_file {
    const char *name;
    const char *path; /* where it goes, with links followed in all but the last part */
    uint64_t bytes;
    uint32_t side;  /* the model's file that it is a copy of, or ONS_NONE */
    uint32_t alike; /* an earlier new file whose `old` is the same file, or ONS_NONE */
    bool is_link;   /* `path` is a symbolic link */
    ons_stat old;   /* what `path` leads to now */
    ons_handle handle;
    uint64_t unwritten;
} ons_new_file;

/* A file that the save reads, and how it was when the save began. */
typedef struct ons_input_file {
    const ons_disk_file *open; /* or NULL for a data file, which is opened by `path` as needed */
    const char *path;
    ons_stat stat;
} ons_input_file;

typedef struct ons_save {
    const onnxsize_plan *plan;
    const onnxsize_allocator *heap;
    onnxsize_error *error; /* points to `failure`, so no step finds it NULL */
    ONS_ARRAY(ons_new_file) files;
    uint64_t total;  /* bytes in `files` */
    bool names_only; /* the planner asks whether the names of the data files are free */
    bool name_taken; /* the check has failed over a file that another name would avoid */
    bool in_place;   /* the model's own file is the one that is replaced */
    bool replaces;   /* something is in the way of a new file */
    bool sync;
    onnxsize_write_options options;
    ONS_ARRAY(ons_input_file) inputs;
    ons_map claims;   /* a file's identity, to the reason why no new file may land on it */
    ons_map places;   /* paths that the new model uses */
    ons_map replaced; /* identities of the files in the way, to the last new file that is there */
    ons_map compared; /* ranges of old files that are known to stay the same */
    ons_arena paths;
    ons_stage stage; /* not taken for a direct save or a stream */
    ons_path folder; /* the model's, as a real path */
    ons_path path;   /* these two are room for any step to work in */
    ons_path real;
    onnxsize_error failure;
} ons_save;

/* The key of a file in `claims` and `replaced`. */
static inline ons_text ons_identity_key(const ons_stat *file)
{
    return (ons_text){(const char *)file->identity, sizeof file->identity};
}

static inline bool ons_save_is_direct(const ons_save *save)
{
    return save->options.flags & ONNXSIZE_WRITE_DIRECT;
}

/* NULL if there is no memory. */
ons_save *ons_save_new(const onnxsize_plan *plan, const onnxsize_write_options *options);

/* Sets the folder, which must exist, and with it the path of the stage. */
onnxsize_status ons_save_set_folder(ons_save *save, const char *folder);

/* Forgets what the overwrite check has found. */
void ons_save_reset(ons_save *save);

/* Frees the state. Passes `status` on, and after a failure the error too. */
onnxsize_status ons_save_end(ons_save *save, onnxsize_status status, onnxsize_error *error);

/* What a path leads to. That is ONS_ABSENT if there is nothing, or this user cannot follow it. */
onnxsize_status ons_save_look(ons_save *save, const char *path, ons_stat *found);

/* The same for a location in a folder, whose path it leaves in `path`. */
onnxsize_status ons_save_find(ons_save *save, const char *folder, const char *spelled,
                              ons_stat *found);

/* As ons_map_add, and after NULL the save's error says that memory has run out. */
ons_map_entry *ons_save_note(ons_save *save, ons_map *map, uint64_t tag, ons_text key);

/* Reports that nothing is written yet, which lets the caller cancel. */
onnxsize_status ons_save_wait(ons_save *save);

/* Whether `old` holds, from `start` to `end`, the same bytes as `source` or else as `reader`. */
onnxsize_status ons_save_compare(ons_save *save, const onnxsize_source *old,
                                 const onnxsize_source *source, onnxsize_reader *reader,
                                 uint64_t start, uint64_t end, bool *same);

#endif
