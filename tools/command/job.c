/* Telling the user what went wrong, and keeping warnings for the result. */
#include "job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool job_set_error(job *work, onnxsize_status status, const char *what, int code)
{
    work->error.status = status;
    work->error.code = code;
    (void)snprintf(work->error.message, sizeof work->error.message, "%s: %s", what, strerror(code));
    return false;
}

bool job_no_memory(job *work)
{
    return job_set_error(work, ONNXSIZE_ERROR_MEMORY, "cannot make the report", ENOMEM);
}

void print_message(const job *work, printer *out, int32_t severity, const char *message)
{
    bool is_error = severity == ONNXSIZE_SEVERITY_ERROR;
    if (work->subject) {
        print_text(out, work->subject);
        print(out, ": ");
    }
    print_styled(out, is_error ? BAD : CAUTION, is_error ? "error: " : "warning: ");
    print_text(out, message);
    print(out, "\n");
}

static void tell(job *work, int32_t severity, const char *message)
{
    progress_erase(&work->bar);
    print_message(work, &work->errors, severity, message);
    printer_flush(&work->errors);
}

int job_fail(job *work)
{
    tell(work, ONNXSIZE_SEVERITY_ERROR, work->error.message);
    if (work->asked.subcommand == DIFF)
        return STATUS_TROUBLE;
    return work->error.status == ONNXSIZE_ERROR_ARGUMENT ? STATUS_USAGE : STATUS_FAILED;
}

int32_t job_keep(void *user, int32_t severity, const char *message)
{
    job *work = user;
    size_t size = strlen(message) + 1;
    kept_message *added = malloc(sizeof *added + size);
    if (!added)
        return ENOMEM;
    added->next = NULL;
    added->severity = severity;
    memcpy(added->text, message, size);
    *(work->last_message ? &work->last_message->next : &work->messages) = added;
    work->last_message = added;
    return 0;
}

int32_t job_warn(void *user, int32_t severity, const char *message)
{
    job *work = user;
    if (work->asked.verbosity != QUIET)
        tell(work, severity, message);
    return work->asked.flags & WANTS_JSON ? job_keep(work, severity, message) : 0;
}

void job_forget_messages(job *work)
{
    while (work->messages) {
        kept_message *next = work->messages->next;
        free(work->messages);
        work->messages = next;
    }
    work->last_message = NULL;
}

bool job_warn_of_unused_data(job *work)
{
    return !work->asked.data.count || work->data_used ||
           !job_warn(work, ONNXSIZE_SEVERITY_WARNING,
                     "--data has no effect, as no model lacks a file; to overrule the files that "
                     "are there, give --data once for each model") ||
           job_no_memory(work);
}

void job_enable_progress(job *work)
{
    if (work->errors.display.terminal && work->asked.verbosity != QUIET)
        work->bar.out = &work->errors;
}

void print_json_warnings(job *work)
{
    printer *out = &work->out;
    uint64_t count = 0;
    print(out, ",\n  \"warnings\": [");
    for (const kept_message *warning = work->messages; warning; warning = warning->next) {
        print_json_item(out, count++);
        print_json(out, warning->text);
    }
    print_json_list_end(out, count);
}
