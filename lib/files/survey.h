/* Who refers to this place? A survey is the answer for a folder, as a value that is only read.
 *
 * ONNX forbids ".." in a location, so every model that may refer to a file lies in that file's
 * folder or above it. A model is a file whose name contains ".onnx", or the new or the old model in
 * the stage of an unfinished save. A reference counts whether or not its file exists. */
#ifndef ONS_FILES_SURVEY_H
#define ONS_FILES_SURVEY_H

#include "files/place.h"
#include "files/references.h"

/* A file that was read to see whether it is a model. */
typedef struct ons_surveyed {
    const char *path;
    uint64_t stamp;
    ons_references references;
    bool staged;
} ons_surveyed;

/* One model's use of one place: as its own file, as a file that it refers to, or as a link on the
 * way to either. */
typedef struct ons_use {
    uint32_t model;
    uint32_t next;                  /* use of the same place, or ONS_NONE */
    const ons_reference *reference; /* NULL if the model is that file */
} ons_use;

/* What to survey. Everything is borrowed. */
typedef struct ons_survey_scope {
    const char *folder; /* a real path */
    /* The model in it that a save replaces, or NULL. It is nobody's neighbour, and nor are the
     * models in its stage or the links to it. */
    const char *name;
    const ons_places *places;            /* further places to be asked about; may be NULL */
    const onnxsize_open_options *limits; /* may be NULL */
} ons_survey_scope;

/* All zeros is an empty survey. */
typedef struct ons_survey {
    ONS_ARRAY(ons_surveyed) models;
    ONS_ARRAY(ons_use) uses;
    ons_places old_files; /* what the replaced model refers to, each once */
    ons_map old_places;   /* the same, to look up */
    ons_map places;       /* to the first of their uses */
    ons_map paths;        /* to `models` */
    ons_map folders;      /* each listed folder, to an unjudged model in it or to ONS_NONE */
    ons_arena arena;
} ons_survey;

/* Fills an empty survey, which must be freed whether or not this succeeds. Models that have not
 * changed since an `earlier` survey are not read again. That may be NULL, or must outlive it. */
onnxsize_status ons_survey_take(const ons_job *job, const ons_survey_scope *scope,
                                const ons_survey *earlier, ons_survey *survey);
void ons_survey_free(const ons_job *job, ons_survey *survey);

/* Whether the survey has looked everywhere that a model could refer to this place from. */
bool ons_survey_covers(const ons_survey *survey, const ons_file_place *place);

/* The uses of a place by models other than the replaced one. Each gives NULL after the last. */
const ons_use *ons_survey_uses(const ons_survey *survey, const ons_file_place *place);
const ons_use *ons_survey_next_use(const ons_survey *survey, const ons_use *use);

/* The file at a place, if it was read; or NULL. */
const ons_surveyed *ons_survey_model_at(const ons_survey *survey, const ons_file_place *place);

/* A model that could not be judged and may refer to this place, or NULL. */
const ons_surveyed *ons_survey_doubt(const ons_survey *survey, const ons_file_place *place);

/* Whether the replaced model refers to this place. */
static inline bool ons_survey_was_used(const ons_survey *survey, const ons_file_place *place)
{
    return ons_places_find(&survey->old_places, place);
}

/* Whether a file is at this place that may well be the data of a model that could not be judged. */
static inline bool ons_survey_suspects(const ons_survey *survey, const ons_file_place *place)
{
    return place->file.kind == ONS_REGULAR && !ons_survey_was_used(survey, place) &&
           ons_survey_doubt(survey, place);
}

/* What a message calls a path: its name from `folder`, if it lies under that. */
const char *ons_name_from(const char *folder, const char *path);

#endif
