/* A one-line progress bar, drawn only on a terminal and erased afterwards. */
#ifndef COMMAND_PROGRESS_H
#define COMMAND_PROGRESS_H

#include "print.h"

typedef struct progress_bar {
    printer *out;      /* NULL: never drawn */
    const char *label; /* of the present stage */
    double started;
    double drawn;
    int columns; /* that the line on the screen covers; 0 if there is none */
} progress_bar;

/* Another `label` begins another stage, with a rate of its own. */
void progress_update(progress_bar *bar, const char *label, uint64_t done, uint64_t total);
void progress_erase(progress_bar *bar);

#endif
