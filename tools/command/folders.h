/* Folders on the command line of `check`, each of which stands for every model under it. */
#ifndef COMMAND_FOLDERS_H
#define COMMAND_FOLDERS_H

#include "job.h"

/* A file that is named like data, and that no model uses. */
typedef struct unused_file {
    char *path;
    uint64_t bytes;
} unused_file;

typedef struct folder_contents {
    size_t folder_count;
    const char *empty; /* a folder that holds no model, or NULL */
    char **models;     /* those that were given by name too, in the order of the command line */
    size_t model_count;
    unused_file *unused;
    size_t unused_count;
} folder_contents;

/* Surveys each folder among the request's models. If there is any, it makes `models` the request's
 * list. `found` arrives zeroed; free it after a failure too, once that list is no longer needed. */
bool expand_folders(job *work, folder_contents *found);
void folder_contents_free(folder_contents *found);

/* The unused files, as a section of text or as the member "unused_files" of the result. */
void print_unused_files(printer *out, const folder_contents *found);
void print_json_unused_files(printer *out, const folder_contents *found);

#endif
