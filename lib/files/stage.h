/* The hidden folder in which a save makes its files. Holding it keeps other saves off its path.
 *
 * Every later release must be able to finish a save that this one began, so the layout is fixed.
 * Beside a model NAME lies `.NAME.onnxsize-save`, which holds:
 *
 *     lock          locked for as long as a save runs
 *     new-N         new file N, until it is in place; 0 is the model
 *     names         each new file's name and a NUL; appears once every new-N is whole
 *     old-N         the file that new file N replaces, once it has been moved aside
 *     new-agreed-N  empty; another model uses the place of file N, and the save had checked that
 *                   it does that model no harm, or was forced. Releases before 1.2 wrote none.
 *
 * The model leaves first and arrives last. So if a stage has `names` and `new-0`, and the model is
 * missing, the next save completes the killed one. Any other stage is thrown away. */
#ifndef ONS_FILES_STAGE_H
#define ONS_FILES_STAGE_H

#include "disk/stage_path.h"
#include "files/job.h"
#include "platform/path.h"

#define ONS_STAGE_NEW "new-"
#define ONS_STAGE_OLD "old-"
#define ONS_STAGE_AGREED ONS_STAGE_NEW "agreed-"

/* It is too large for a small stack. */
typedef struct ons_stage {
    const char *folder; /* the model's, as a real path; borrowed */
    bool shared;        /* other users may replace the model, and so may take the stage over */
    bool unfinished;    /* it may hold files that the model's path still needs */
    ons_lock lock;
    ons_path path;
} ons_stage;

/* Names the stage of the model `name`. Nothing is made yet. */
void ons_stage_init(ons_stage *stage, const char *folder, const char *name);

/* Makes and locks it. While another save has it, progress can cancel. It then counts as unfinished
 * until it has been emptied. End the stage whether or not this succeeds. */
onnxsize_status ons_stage_take(const ons_job *job, ons_stage *stage, const char *name);

static inline bool ons_stage_is_held(const ons_stage *stage)
{
    return stage->lock.file != ONS_CLOSED;
}

/* Throws its files away. */
onnxsize_status ons_stage_empty(const ons_job *job, ons_stage *stage);

/* Keeps its files past its end, for the next save to finish with. */
static inline void ons_stage_leave_unfinished(ons_stage *stage)
{
    stage->unfinished = true;
}

/* The path of a numbered file in it. `prefix` is one of the three above. */
const char *ons_stage_file(const ons_stage *stage, const char *prefix, uint64_t number,
                           ons_path *path);

/* Fails if the file system cannot rename files. */
onnxsize_status ons_stage_try_rename(const ons_job *job, const ons_stage *stage);

/* Writes `new-agreed-N`. */
onnxsize_status ons_stage_agree(const ons_job *job, const ons_stage *stage, uint64_t number);

/* Writes `names`, which appears in one step and makes the save one that will be finished. */
onnxsize_status ons_stage_seal(const ons_job *job, const ons_stage *stage, ons_text names,
                               bool sync);

/* Gives it up, and removes it unless it is unfinished. Gives an errno value if files remain. */
int ons_stage_end(ons_stage *stage);

#endif
