/* What every step of a save is given, and none changes: the caller's memory, options and error. */
#ifndef ONS_FILES_JOB_H
#define ONS_FILES_JOB_H

#include "base/error.h"
#include "base/memory.h"

typedef struct ons_job {
    const onnxsize_allocator *heap;
    const onnxsize_spelling *spellings;
    const onnxsize_model *source; /* what is being saved, or NULL */
    onnxsize_write_options options;
    uint64_t done; /* what progress is told while a step writes nothing */
    uint64_t total;
    onnxsize_error *error; /* never NULL */
} ons_job;

#define ONS_JOB_WARN(job, ...)                                                                     \
    ons_warn((job)->options.report, (job)->options.user, (job)->error, __VA_ARGS__)

/* Lets the caller cancel. */
static inline onnxsize_status ons_job_wait(const ons_job *job)
{
    return ons_progress(job->options.progress, job->options.user, job->done, job->total,
                        job->error);
}

/* `flag` is one of ONNXSIZE_WRITE_*. */
static inline bool ons_job_has(const ons_job *job, uint64_t flag)
{
    return job->options.flags & flag;
}

/* What the caller calls an option, for a message. */
static inline const char *ons_job_spell(const ons_job *job, const char *term)
{
    return ons_spell(job->spellings, term);
}

#endif
