/* What can be asked of the command: the subcommands, the table of options, and a request. */
#ifndef COMMAND_OPTIONS_H
#define COMMAND_OPTIONS_H

#include <onnxsize.h>

#include "print.h"

/* As with cmp, diff gives STATUS_FAILED only if the models differ, and STATUS_TROUBLE for an
 * error. */
enum { STATUS_DONE = 0, STATUS_FAILED = 1, STATUS_USAGE = 2, STATUS_TROUBLE = 2 };

typedef enum subcommand { SIZE, PLAN, SAVE, CHECK, DIFF, NO_SUBCOMMAND } subcommand;

/* Sets of subcommands, with a bit for each. */
enum { PLACING = 1 << PLAN | 1 << SAVE, TAKING_MANY = 1 << SIZE | 1 << CHECK };

extern const char *const subcommand_names[NO_SUBCOMMAND];

typedef enum verbosity { NORMAL, QUIET, VERBOSE } verbosity;

typedef struct path_list {
    const char **items; /* ends with NULL */
    size_t count;
} path_list;

/* What the user asked for. */
typedef struct request {
    subcommand subcommand;
    path_list models;
    bool several;   /* more than one model was given, or a folder: each result names its model */
    path_list data; /* none, one, or one for each model */
    path_list share;
    const char *output;
    bool to_standard_output; /* `output` is "-", or another name for it */
    const char *allowed_folder;
    uint64_t top; /* ONNXSIZE_NONE unless it is given */
    int32_t verbosity;
    uint32_t flags;       /* WANTS_* */
    uint32_t write_flags; /* becomes write.flags */
    int32_t target;       /* becomes plan.target */
    onnxsize_open_options open;
    onnxsize_plan_options plan; /* its limit also serves size and check */
    onnxsize_write_options write;
} request;

enum { WANTS_JSON = 1, WANTS_HELP = 2, WANTS_VERSION = 4 };

/* How an option changes its field of a request. */
typedef enum option_kind {
    OPTION_FLAG,    /* adds `constant` to a uint32_t */
    OPTION_SET,     /* stores `constant` in an int32_t */
    OPTION_CHOICE,  /* stores the position of a word of `value` in an int32_t */
    OPTION_TEXT,    /* const char * */
    OPTION_LIST,    /* adds to a path_list */
    OPTION_SIZE,    /* uint64_t */
    OPTION_COUNT,   /* uint64_t */
    OPTION_COUNT_32 /* uint32_t */
} option_kind;

/* The headings of --help, in their order. */
typedef enum option_group { GROUP_OWN, GROUP_PLACEMENT, GROUP_INPUT, GROUP_GENERAL } option_group;

typedef struct option {
    const char *name;
    const char *value; /* as --help shows it; NULL if it takes none */
    const char *help;
    size_t field; /* offset in a request */
    option_kind kind;
    int32_t constant;
    option_group group;
    uint16_t subcommands; /* a bit for each that takes it */
    char letter;
} option;

/* Ends with an entry that has no name. */
extern const option options[];

enum { MAX_OPTIONS = 48 };

/* Is this path "-", which stands for standard input or output? */
bool is_dash(const char *path);

#endif
