/* The subcommands, each in the file of its name; plan is in save.c. Each returns the exit status.
 */
#ifndef COMMAND_SUBCOMMANDS_H
#define COMMAND_SUBCOMMANDS_H

#include "job.h"

int run_size(job *work);
int run_plan(job *work);
int run_save(job *work);
int run_check(job *work);
int run_diff(job *work);

#endif
