/* One run of the command: its request, its two printers, and its errors and warnings. */
#ifndef COMMAND_JOB_H
#define COMMAND_JOB_H

#include "options.h"
#include "progress.h"

/* A warning or a problem, kept for the result. */
typedef struct kept_message {
    struct kept_message *next;
    int32_t severity;
    char text[];
} kept_message;

typedef struct job {
    request asked;
    const char *subject; /* the model that messages are about, if there are several; or NULL */
    bool data_used;      /* --data has served a model */
    onnxsize_error error;
    kept_message *messages;
    kept_message *last_message;
    progress_bar bar;
    printer out;
    printer errors;
} job;

/* These set `work->error`, and return false. */
bool job_set_error(job *work, onnxsize_status status, const char *what, int code);
bool job_no_memory(job *work);

/* Prints `work->error`, and returns the exit status for it. */
int job_fail(job *work);

/* onnxsize_report_fn, with a job as `user`. job_keep keeps the message for the result. job_warn
 * prints it, and keeps it if the result is JSON. */
int32_t job_keep(void *user, int32_t severity, const char *message);
int32_t job_warn(void *user, int32_t severity, const char *message);
void job_forget_messages(job *work);

/* Warns if --data served none of several models. Call it once they have all been opened. */
bool job_warn_of_unused_data(job *work);

/* Lets progress_update draw, if standard error is a terminal and the user has not asked for -q. */
void job_enable_progress(job *work);

/* The message as the library wrote it, after its severity and its subject. */
void print_message(const job *work, printer *out, int32_t severity, const char *message);

/* The member "warnings" of a result. */
void print_json_warnings(job *work);

#endif
