/* Reporting on each model of the command line in turn, for size and check. */
#ifndef COMMAND_MODEL_LOOP_H
#define COMMAND_MODEL_LOOP_H

#include "input.h"

/* Prints the result for one model, and returns its exit status. If the model could not be
 * `opened`, the job's error says why. */
typedef int (*report_fn)(job *work, input *in, bool opened, void *user);

/* Returns the worst status. A model that fails does not keep the others from being reported. With
 * several models the JSON result is left open, for more members and then json_end. */
int report_each_model(job *work, report_fn report, void *user);

/* Begins a model's JSON object, with its name if there are several. */
void json_begin(job *work);

/* Ends a model's JSON object, or the result of several. */
void json_end(job *work);

#endif
