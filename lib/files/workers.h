/* Writing ranges of files, on several threads where that is allowed. */
#ifndef ONS_FILES_WORKERS_H
#define ONS_FILES_WORKERS_H

#include "files/job.h"
#include "platform/path.h"
#include "write/push.h"

/* From this size on, a range is worth setting room aside for, and can be filled through mappings.
 */
#define ONS_RESERVED_BYTES (8 * ONS_MIB)

/* The bytes from `start` to `end` of one file. */
typedef struct ons_write_task {
    const char *name; /* for messages */
    const char *path;
    const char *like; /* the file whose permissions it takes, or NULL */
    ons_access access;
    ons_handle handle; /* ONS_CLOSED, unless it is open already */
    uint64_t start;
    uint64_t end;
    uint32_t output; /* of the plan, unless it is a copy of `side` */
    uint32_t side;   /* one of the model's files, or ONS_NONE */
} ons_write_task;

/* A payload, and how a worker reads it. The calls come from the writer for the size budget: a
 * program that only saves then links no code for casts and views. */
typedef struct ons_payload_feed {
    const ons_payload *settled;
    onnxsize_status (*start)(ons_payload_reader *reader, const ons_payload *settled,
                             onnxsize_error *error);
    onnxsize_status (*push)(ons_payload_reader *reader, uint64_t offset, uint64_t size,
                            const ons_target *target, onnxsize_error *error);
} ons_payload_feed;

typedef struct ons_writing {
    ons_write_task *tasks;
    size_t count;
    /* The bytes are a plan's, and each file is closed once it is whole or the writing has failed.
     * Or they are a payload's, for one file that is open and stays so. */
    const onnxsize_plan *plan;
    const ons_payload_feed *payload;
    bool thread_safe;
    bool in_order; /* each file is written from start to end, as a pipe or a bucket needs */
    bool sync;
} ons_writing;

/* Progress runs from the job's `done`, by the bytes that are written. */
onnxsize_status ons_run_workers(const ons_job *job, const ons_writing *writing);

#endif
