/* The table of options, which parsing and --help both read. */
#include "options.h"

#include <string.h>

const char *const subcommand_names[NO_SUBCOMMAND] = {"size", "plan", "save", "check", "diff"};

enum { EVERY = PLACING | TAKING_MANY | 1 << DIFF | 1 << NO_SUBCOMMAND };

#define FIELD(member) offsetof(request, member)
#define PLACEMENT(name, value, help, member, kind)                                                 \
    {                                                                                              \
        name, value, help, FIELD(plan.member), kind, 0, GROUP_PLACEMENT, PLACING, 0                \
    }
#define PLACEMENT_FLAG(name, help, flag)                                                           \
    {                                                                                              \
        name, NULL, help, FIELD(plan.flags), OPTION_FLAG, flag, GROUP_PLACEMENT, PLACING, 0        \
    }
#define INPUT(name, value, help, member, kind)                                                     \
    {                                                                                              \
        name, value, help, FIELD(member), kind, 0, GROUP_INPUT, EVERY, 0                           \
    }
#define GENERAL(letter, name, help, member, kind, constant)                                        \
    {                                                                                              \
        name, NULL, help, FIELD(member), kind, constant, GROUP_GENERAL, EVERY, letter              \
    }

/* The words of a choice are in the order of the library's constants. */
const option options[] = {
    {"output", "OUT", "the model file to write; data files go beside it", FIELD(output),
     OPTION_TEXT, 0, GROUP_OWN, PLACING, 'o'},
    {"top", "N", "list the N largest tensors (10)", FIELD(top), OPTION_COUNT, 0, GROUP_OWN,
     1 << SIZE, 0},
    {"limit", "SIZE", "the most that the model file may hold (2 GiB - 17)", FIELD(plan.limit),
     OPTION_SIZE, 0, GROUP_OWN, PLACING | TAKING_MANY, 0},
    {"target", "default|web|buffers", "the reader: of files, onnxruntime-web, or of memory",
     FIELD(target), OPTION_CHOICE, 0, GROUP_OWN, PLACING | 1 << CHECK, 0},
    {"force", NULL, "replace files even if another model uses them", FIELD(write_flags),
     OPTION_FLAG, ONNXSIZE_WRITE_FORCE, GROUP_OWN, 1 << SAVE, 0},
    {"prune", NULL, "remove the data files that this leaves unused", FIELD(write_flags),
     OPTION_FLAG, ONNXSIZE_WRITE_PRUNE, GROUP_OWN, 1 << SAVE, 0},
    {"direct", NULL, "write with no renames; a crash leaves broken files", FIELD(write_flags),
     OPTION_FLAG, ONNXSIZE_WRITE_DIRECT, GROUP_OWN, 1 << SAVE, 0},
    {"threads", "N", "write with N threads (0: choose)", FIELD(write.threads), OPTION_COUNT_32, 0,
     GROUP_OWN, 1 << SAVE, 0},
    {"sync", NULL, "always flush to the disk (default: when replacing)", FIELD(write.sync),
     OPTION_SET, ONNXSIZE_SYNC_ALWAYS, GROUP_OWN, 1 << SAVE, 0},
    {"no-sync", NULL, "never flush to the disk", FIELD(write.sync), OPTION_SET, ONNXSIZE_SYNC_NEVER,
     GROUP_OWN, 1 << SAVE, 0},

    PLACEMENT("external", "auto|always|never",
              "when to use data files (auto: if needed, or in use)", external, OPTION_CHOICE),
    PLACEMENT("threshold", "SIZE", "move tensors of at least this size (1KiB)", threshold,
              OPTION_SIZE),
    PLACEMENT("align", "SIZE", "align weights, also in one file (data: 64 or 64KiB)", align,
              OPTION_SIZE),
    PLACEMENT("shard-size", "SIZE", "split the data into files of at most this size", shard_size,
              OPTION_SIZE),
    PLACEMENT("location", "NAME", "name the data file (OUT.data); may be X.safetensors", location,
              OPTION_TEXT),
    PLACEMENT_FLAG("file-per-tensor", "give each tensor a data file, named after it",
                   ONNXSIZE_PLAN_FILE_PER_TENSOR),
    PLACEMENT_FLAG("no-copy", "refer to weights where they lie, under OUT's folder",
                   ONNXSIZE_PLAN_NO_COPY),
    {"share", "OTHER", "refer to equal weights of this model; repeatable", FIELD(share),
     OPTION_LIST, 0, GROUP_PLACEMENT, PLACING, 0},
    PLACEMENT_FLAG("dedup", "store equal tensors once; reads every weight", ONNXSIZE_PLAN_DEDUP),
    PLACEMENT_FLAG("no-sharing", "give tensors that share a range a copy each",
                   ONNXSIZE_PLAN_NO_SHARING),
    PLACEMENT_FLAG("keep-refs", "leave references to data files as they are",
                   ONNXSIZE_PLAN_KEEP_REFS),
    PLACEMENT_FLAG("last-resort", "if need be, move tensors that some readers skip",
                   ONNXSIZE_PLAN_LAST_RESORT),

    INPUT("data", "PATH", "the folder of the data files, or the one, if moved", data, OPTION_LIST),
    INPUT("allow-folder", "DIR", "let data files and links lead anywhere under DIR", allowed_folder,
          OPTION_TEXT),
    INPUT("root", "model|graph|tensor", "the message that the file holds (model)", open.root,
          OPTION_CHOICE),
    INPUT("max-depth", "N", "refuse messages nested deeper (4,096)", open.max_depth,
          OPTION_COUNT_32),
    INPUT("max-tensors", "N", "refuse a model with more tensors (8,000,000)", open.max_tensors,
          OPTION_COUNT),
    INPUT("max-location", "SIZE", "refuse a longer data file name (4,096)", open.max_location,
          OPTION_SIZE),

    GENERAL(0, "json", "print one JSON object", flags, OPTION_FLAG, WANTS_JSON),
    GENERAL('q', "quiet", "print as little as possible", verbosity, OPTION_SET, QUIET),
    GENERAL('v', "verbose", "print a line for each tensor and file", verbosity, OPTION_SET,
            VERBOSE),
    GENERAL('h', "help", "show this help", flags, OPTION_FLAG, WANTS_HELP),
    GENERAL(0, "version", "show the version", flags, OPTION_FLAG, WANTS_VERSION),
    {0}};

_Static_assert(LENGTH(options) <= MAX_OPTIONS, "raise MAX_OPTIONS");

bool is_dash(const char *path)
{
    return path && strcmp(path, "-") == 0;
}
