/* Saying why a model cannot be made to fit. */
#ifndef ONS_PLAN_TOO_LARGE_H
#define ONS_PLAN_TOO_LARGE_H

#include "plan/layout.h"

/* Which advice the error gives. */
typedef enum ons_advice {
    ONS_NO_ADVICE,
    ONS_USE_LAST_RESORT,
    ONS_LAST_RESORT_FAILS,
    ONS_ALLOW_DATA_FILES,
    ONS_SAVE_TO_A_PATH,
    ONS_GIVE_ADDRESSES
} ons_advice;

/* Fails, saying why the last layout is over the limit, and what would help. */
onnxsize_status ons_too_large(const ons_layout *layout, uint64_t smallest, ons_advice advice);

/* Fails unless a browser can load the last layout's data files. */
onnxsize_status ons_check_web_files(const ons_layout *layout);

#endif
