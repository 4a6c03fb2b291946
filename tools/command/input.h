/* A model of the command line. Functions that return false have set the job's error. */
#ifndef COMMAND_INPUT_H
#define COMMAND_INPUT_H

#include "job.h"

typedef struct needed_file {
    onnxsize_file file;
    uint64_t used; /* bytes that the model refers to, with a shared range counted once */
    uint64_t size; /* ONNXSIZE_NONE if the file was not opened, or cannot be */
} needed_file;

typedef struct input {
    const char *name; /* as the user would call it */
    const char *path; /* NULL for standard input */
    const char *data; /* the --data that serves it, or NULL */
    onnxsize_model *model;
    system_file file; /* holds a model from standard input */
    needed_file *files;
    size_t file_count;
} input;

/* Opens the model at this position among those given. Close it also after a failure. */
bool input_open(job *work, size_t position, input *in);
void input_close(input *in);

/* Fills `files`, leaving out locations that the library refuses. Only `with_sizes` opens them. */
bool input_list_files(job *work, input *in, bool with_sizes);

#endif
