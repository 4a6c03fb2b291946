/* The result of `size` for one model, as text. */
#ifndef COMMAND_SIZE_TEXT_H
#define COMMAND_SIZE_TEXT_H

#include "survey.h"

void print_size(job *work, const survey *found);

#endif
