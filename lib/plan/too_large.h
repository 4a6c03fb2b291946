/* Saying why a model cannot be made to fit. */
#ifndef ONS_PLAN_TOO_LARGE_H
#define ONS_PLAN_TOO_LARGE_H

#include "plan/layout.h"

/* Fails, saying why the last layout is over the limit, and what would help. */
onnxsize_status ons_too_large(const ons_layout *layout, uint64_t smallest, const char *advice);

/* Fails unless a browser can load the last layout's data files. */
onnxsize_status ons_check_web_files(const ons_layout *layout);

#endif
