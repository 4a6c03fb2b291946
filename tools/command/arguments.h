/* Reading the command line. */
#ifndef COMMAND_ARGUMENTS_H
#define COMMAND_ARGUMENTS_H

#include "options.h"

/* Returns false after it has told `errors` what is wrong. Free the request either way. */
bool parse_arguments(int argc, char **argv, request *asked, printer *errors);
void request_free(request *asked);

#endif
