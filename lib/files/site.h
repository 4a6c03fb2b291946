/* The destination of a plan, a save or a writer: its folder, its stage, and the first survey of it.
 * It is on the heap, since its paths would fill a small stack. Only site.c writes it. */
#ifndef ONS_FILES_SITE_H
#define ONS_FILES_SITE_H

#include "files/stage.h"
#include "files/survey.h"

typedef struct ons_site {
    ons_job job;
    const char *name; /* of the model file */
    ons_path path;    /* of the model file, as the caller gave it */
    ons_path folder;  /* as a real path, once it is entered; until then "" */
    ons_survey survey;
    ons_stage stage;
    onnxsize_allocator heap;
    onnxsize_error error;
} ons_site;

/* For the model `name` in `folder`, or with a NULL `folder` for the model at the path `name`. All
 * but the job's `error` is copied from `job`. NULL if there is no memory. */
ons_site *ons_site_new(const ons_job *job, const char *folder, const char *name);

/* Finds the folder, which must exist, and surveys it. It changes nothing. */
onnxsize_status ons_site_look(ons_site *site);

/* The same for a save, which first takes the stage and finishes a killed save. A direct one takes
 * the stage only if there is one, and gives it up again. */
onnxsize_status ons_site_enter(ons_site *site);

/* Passes `status` on, and after a failure copies the site's error to `error`. */
onnxsize_status ons_site_result(const ons_site *site, onnxsize_status status,
                                onnxsize_error *error);

/* Gives up the stage. If the model was `saved`, warns of a stage that cannot be emptied. */
void ons_site_leave(ons_site *site, bool saved);

/* Leaves and frees the site, and gives its result. */
onnxsize_status ons_site_end(ons_site *site, onnxsize_status status, onnxsize_error *error);

/* Says, after a failure that may come from a mount or a bucket, how to save there all the same. */
void ons_site_suggest_direct(ons_site *site, onnxsize_status status);

#endif
