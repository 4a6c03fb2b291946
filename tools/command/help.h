/* The text of --help. */
#ifndef COMMAND_HELP_H
#define COMMAND_HELP_H

#include "options.h"

void print_help(printer *out, subcommand topic);

#endif
