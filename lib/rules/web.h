/* The limits of the web target, which planning and checking share. */
#ifndef ONS_RULES_WEB_H
#define ONS_RULES_WEB_H

#include <stdint.h>

/* The most bytes in a browser's buffer, and the most data files that transformers.js loads. */
#define ONS_WEB_BYTES UINT64_C(0x7fe00000)
enum { ONS_WEB_FILES = 100 };

#endif
