/* The files that several models need between them, each once, however it is spelled. */
#ifndef COMMAND_FILE_SET_H
#define COMMAND_FILE_SET_H

#include "input.h"

typedef struct set_file {
    char *path;     /* absolute and without links, if the file can be opened */
    uint64_t bytes; /* its size; if it cannot be opened, the least that it must hold */
    size_t model;   /* a model that needs it, counted in the order of adding */
    bool common;    /* another model needs it too */
} set_file;

typedef struct file_set {
    set_file *items;
    size_t count;
    size_t models;
} file_set;

/* Adds a model's own file, and those in its list of needed files. */
bool file_set_add(job *work, file_set *set, const input *in);

/* Merges the entries of each file into one, and sets `common`. Add nothing afterwards. */
void file_set_merge(file_set *set);
void file_set_free(file_set *set);

#endif
