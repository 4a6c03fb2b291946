/* What one file refers to, if it is a model. Nothing here reads a weight. */
#ifndef ONS_FILES_REFERENCES_H
#define ONS_FILES_REFERENCES_H

#include "files/job.h"
#include "index/records.h"

/* A model's use of one location. */
typedef struct ons_reference {
    const char *spelled;
    const ons_file_range *ranges; /* in order; none if it counts as using the whole file */
    size_t range_count;
    bool reads_to_end; /* a tensor has no length, so for onnx the file's size matters too */
    bool climbs;       /* it has a "..", which readers take in two ways */
} ons_reference;

typedef enum ons_reading {
    ONS_NO_MODEL, /* no reader could load it */
    ONS_KNOWN_MODEL,
    ONS_UNJUDGED_MODEL /* we may not read it, it is past a limit, or it is in a text form */
} ons_reading;

typedef struct ons_references {
    ons_reading reading;
    const ons_reference *items;
    size_t count;
} ons_references;

/* Reads the regular file at `path`. What it finds lies in `arena`. `limits` may be NULL. */
onnxsize_status ons_references_read(const ons_job *job, const char *path,
                                    const onnxsize_open_options *limits, ons_arena *arena,
                                    ons_references *found);

/* Where ".onnx" first occurs in a name, in any letter case, or NULL. */
const char *ons_model_mark(const char *name);

/* Whether a name ends with `ending`, in any letter case. */
bool ons_name_ends_with(const char *name, const char *ending);

/* Whether onnx.load takes a file for a text form, by its ending. It loads that one's data too. */
bool ons_is_text_model(const char *path);

/* Whether a name is such as data files get: "w.data", "m.onnx.2.data_1", "m.onnx_data". */
bool ons_is_named_like_data(const char *name);

#endif
