/* The result of plan and of save: the files, and which tensors go where and why. */
#ifndef COMMAND_PLAN_REPORT_H
#define COMMAND_PLAN_REPORT_H

#include "job.h"

void print_json_plan(job *work, const onnxsize_plan *plan);
void print_plan(const request *asked, printer *out, const onnxsize_plan *plan);

/* The part of print_plan that lists the files which the model needs and the plan does not hold. */
void print_needed_files(const request *asked, printer *out, const onnxsize_plan *plan);

#endif
