/* The rule, for one place: what would other bytes there mean for the models that use it? */
#ifndef ONS_FILES_VERDICT_H
#define ONS_FILES_VERDICT_H

#include "files/survey.h"
#include "plan/plan.h"

/* The content of a file to be: that of the file at `path`, or of `source`, or else an output of a
 * plan. With none of them it is not known yet, and differs from everything. */
typedef struct ons_new_bytes {
    const char *path;
    const onnxsize_source *source;
    const onnxsize_plan *plan;
    size_t output;
} ons_new_bytes;

typedef enum ons_effect {
    ONS_UNUSED,    /* no other model uses the place */
    ONS_IDENTICAL, /* another does, and the file there equals the new one */
    ONS_HARMLESS,  /* the bytes that they use stay the same, but the file must never be absent */
    ONS_CHANGES_BYTES,
    ONS_FILLS_A_GAP, /* the model's file is missing, so it fails now, and would load afterwards */
    ONS_REPLACES_MODEL
} ons_effect;

typedef struct ons_verdict_on_place {
    ons_effect effect;
    const ons_surveyed *model; /* the one that it is about; NULL with ONS_UNUSED */
} ons_verdict_on_place;

static inline bool ons_effect_harms(ons_effect effect)
{
    return effect >= ONS_CHANGES_BYTES;
}

/* `old` is the file that the models expect at `place`: the place itself, unless a killed save has
 * moved that file aside. Bytes are read only if another model uses the place. */
onnxsize_status ons_judge_place(const ons_job *job, const ons_survey *survey,
                                const ons_file_place *place, const ons_file_place *old,
                                const ons_new_bytes *bytes, ons_verdict_on_place *verdict);

/* Whether the file at a place has just these bytes. One that we may not read does not. */
onnxsize_status ons_place_holds(const ons_job *job, const ons_file_place *place,
                                const ons_new_bytes *bytes, bool *same);

#endif
