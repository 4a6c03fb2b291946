/* What saving a plan would do to a folder: the files that it makes, and those that it relies on. */
#ifndef ONS_FILES_CHANGES_H
#define ONS_FILES_CHANGES_H

#include "files/inputs.h"
#include "files/verdict.h"

/* An output of the plan, with the same number, or after those a copy of a side file. */
typedef struct ons_new_file {
    const char *name;
    ons_file_place place;
    uint64_t bytes;
    uint32_t side; /* the model's file that it is a copy of, or ONS_NONE */
    /* Its effect on other models. With ONS_IDENTICAL it is not written, and with ONS_HARMLESS it
     * replaces the old file in one step. Only a forced save has one that harms. */
    ons_effect effect;
} ons_new_file;

/* All zeros is an empty list. */
typedef struct ons_changes {
    ONS_ARRAY(ons_new_file) files;
    ons_places kept;    /* one for each of the plan's needed files */
    ons_places adopted; /* kept files that nobody else used, and were not compared */
    /* Every place that the old or the new model uses: what must be surveyed and locked. */
    ons_places touched;
    ons_inputs inputs;
    ons_arena paths;
} ons_changes;

/* The place of a new file, with its path in `arena`. Refused if a link leads it out of `folder`. */
onnxsize_status ons_place_for_new_file(const ons_job *job, const char *folder, const char *name,
                                       ons_arena *arena, ons_file_place *place);

/* Lists a new file, whose name is borrowed. */
onnxsize_status ons_changes_add(const ons_job *job, const char *folder, const char *name,
                                uint64_t bytes, uint32_t side, ons_changes *changes);

/* Adds places, whose paths are borrowed, to those that are touched. */
onnxsize_status ons_changes_touch(const ons_job *job, const ons_file_place *places, size_t count,
                                  ons_changes *changes);

/* Lists a plan's outputs, its inputs and the places of the files that it needs. Judges nothing. */
onnxsize_status ons_changes_list(const ons_job *job, const char *folder, const onnxsize_plan *plan,
                                 ons_changes *changes);

/* Whether something is at the place of a file that is to be written. */
bool ons_changes_replace(const ons_changes *changes);

/* Whether the new files are to be flushed to the disk. */
static inline bool ons_changes_are_synced(const ons_job *job, const ons_changes *changes)
{
    const int32_t sync = job->options.sync;
    return sync == ONNXSIZE_SYNC_AUTO ? ons_changes_replace(changes) : sync == ONNXSIZE_SYNC_ALWAYS;
}

void ons_changes_free(const ons_job *job, ons_changes *changes);

#endif
