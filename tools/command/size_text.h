/* The result of `size` for one model, as text. */
#ifndef COMMAND_SIZE_TEXT_H
#define COMMAND_SIZE_TEXT_H

#include "size_facts.h"

void print_size(job *work, const size_facts *found);

#endif
