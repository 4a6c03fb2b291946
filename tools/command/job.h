/* One run of the command, and what its subcommands share: opening the model, reporting, and the
 * parts of the output that several of them print. */
#ifndef COMMAND_JOB_H
#define COMMAND_JOB_H

#include "options.h"
#include "progress.h"

enum { KIND_COLUMNS = 17, STORAGE_COLUMNS = 8 }; /* the longest of their names */

/* A warning or a problem, kept for the result. */
typedef struct note {
    struct note *next;
    int32_t severity;
    char text[];
} note;

typedef struct job {
    request asked;
    onnxsize_model *model;
    system_file input; /* of a model that came as "-" */
    onnxsize_error error;
    note *notes;
    note *last_note;
    progress_bar bar;
    printer out;
    printer errors;
} job;

/* Each returns the exit status. */
int run_size(job *work);
int run_plan(job *work);
int run_save(job *work);
int run_check(job *work);

/* These return false with `work->error` set. */
bool job_open(job *work);
bool job_set_error(job *work, onnxsize_status status, const char *what, int code);

/* Prints `work->error`, and returns the exit status for it. */
int job_fail(job *work);

/* onnxsize_report_fn, with a job as `user`. Both keep the message; job_warn also prints it. */
int32_t job_note(void *user, int32_t severity, const char *message);
int32_t job_warn(void *user, int32_t severity, const char *message);

void job_close(job *work);

/* The model as the user would call it. */
const char *job_model_name(const job *work);

/* A library message, with flags in place of the options that it names. */
void print_message(printer *out, int32_t severity, const char *message);

/* "float[2,3]". Returns its width; with no printer it only measures. */
int print_type(printer *out, const onnxsize_tensor *tensor);

/* A tensor's name, and its path if it is not in the main graph. */
void print_tensor_name(printer *out, const onnxsize_tensor *tensor);

/* A JSON object, left open for more members. */
void print_json_tensor(printer *out, const onnxsize_tensor *tensor);

void print_json_file(printer *out, const onnxsize_file *file);

/* The member "warnings", and the end of the result. */
void print_json_warnings(job *work);

#endif
