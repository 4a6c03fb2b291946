/* Writing the new files of a save: into the stage, in place, or to a stream. */
#ifndef ONS_FILES_WRITE_FILES_H
#define ONS_FILES_WRITE_FILES_H

#include "files/changes.h"
#include "files/stage.h"
#include "files/workers.h"

typedef ONS_ARRAY(ons_write_task) ons_write_tasks;

/* The size of all the new files that are written. */
uint64_t ons_bytes_to_write(const ons_changes *changes);

/* The file whose permissions a new file takes, or NULL: the one that it replaces, or else the
 * replaced model, so that a private model's weights stay private when they move out. */
const char *ons_permissions_for(const ons_file_place *place, const ons_file_place *model);

/* Writes them into the stage, but for what a writer has put there. Fails at once if they cannot
 * fit. */
onnxsize_status ons_write_staged(const ons_job *job, const ons_stage *stage,
                                 const onnxsize_plan *plan, const ons_changes *changes, bool sync);

/* A direct save has two steps. The first empties the model and then the other old files. The second
 * writes the model last, so that no graph lies beside another model's weights. `tasks` begins
 * empty, and must be freed. */
onnxsize_status ons_open_in_place(const ons_job *job, const ons_changes *changes,
                                  ons_write_tasks *tasks);
onnxsize_status ons_write_in_place(const ons_job *job, const onnxsize_plan *plan,
                                   ons_write_tasks *tasks, bool sync);
void ons_write_tasks_free(const ons_job *job, ons_write_tasks *tasks);

/* Writes a plan of one file to a pipe or a device. */
onnxsize_status ons_write_to_stream(const ons_job *job, const char *path,
                                    const onnxsize_plan *plan);

#endif
