/* Turns arguments into a request, or says what is wrong with them and what was probably meant. */
#include "options.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "number.h"

const char *const subcommand_names[NO_SUBCOMMAND] = {"size", "plan", "save", "check"};

enum {
    PLACING = 1 << PLAN | 1 << SAVE,
    MEASURING = 1 << SIZE | 1 << CHECK,
    EVERY = PLACING | MEASURING | 1 << NO_SUBCOMMAND
};

enum { MAX_COMPLAINT = 1024 }; /* a sentence that quotes an argument or two */
enum { MIN_LIKENESS = 3 };     /* letters that a misspelt option must share with the real one */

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
     OPTION_SIZE, 0, GROUP_OWN, EVERY, 0},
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
    PLACEMENT("align", "SIZE", "align offsets (64; 64KiB for tensors from 1MiB)", align,
              OPTION_SIZE),
    PLACEMENT("shard-size", "SIZE", "split the data into files of at most this size", shard_size,
              OPTION_SIZE),
    PLACEMENT("location", "NAME", "name the data file (the model file's name + .data)", location,
              OPTION_TEXT),
    PLACEMENT_FLAG("file-per-tensor", "give each tensor a data file, named after it",
                   ONNXSIZE_PLAN_FILE_PER_TENSOR),
    PLACEMENT_FLAG("dedup", "store equal tensors once; reads every weight", ONNXSIZE_PLAN_DEDUP),
    PLACEMENT_FLAG("no-sharing", "give tensors that share a range a copy each",
                   ONNXSIZE_PLAN_NO_SHARING),
    PLACEMENT_FLAG("keep-refs", "leave references to data files as they are",
                   ONNXSIZE_PLAN_KEEP_REFS),
    PLACEMENT_FLAG("last-resort", "if need be, move tensors that onnx.load skips",
                   ONNXSIZE_PLAN_LAST_RESORT),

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

typedef struct parser {
    char **next; /* ends with NULL */
    request *asked;
    printer *errors;
    bool given[LENGTH(options)];
} parser;

bool is_pipe(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

FORMAT(2) static bool refuse(parser *p, const char *format, ...)
{
    char text[MAX_COMPLAINT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_styled(p->errors, BAD, "error: ");
    print_text(p->errors, text);
    print(p->errors, "\nTry 'onnxsize ");
    if (p->asked->subcommand != NO_SUBCOMMAND)
        print_format(p->errors, "%s ", subcommand_names[p->asked->subcommand]);
    print(p->errors, "--help'.\n");
    return false;
}

/* ---- Options -------------------------------------------------------------------------------- */

static bool refuse_unknown(parser *p, const char *argument)
{
    const char *name = argument + strspn(argument, "-");
    const option *closest = NULL;
    size_t best = MIN_LIKENESS - 1;
    for (const option *o = options; o->name; o++) {
        size_t same = 0;
        while (name[same] && (name[same] == '_' ? '-' : name[same]) == o->name[same])
            same++;
        if (same > best) {
            best = same;
            closest = o;
        }
    }
    if (closest)
        return refuse(p, "unknown option %s; did you mean --%s?", argument, closest->name);
    return refuse(p, "unknown option %s", argument);
}

/* Finds --name, --name=value, -x or -xvalue. */
static const option *find_option(const char *argument, const char **value)
{
    bool is_long = argument[1] == '-';
    const char *rest = argument + 2;
    size_t length = strcspn(rest, "=");
    for (const option *o = options; o->name; o++) {
        if (is_long && strlen(o->name) == length && strncmp(o->name, rest, length) == 0) {
            *value = rest[length] ? rest + length + 1 : NULL;
            return o;
        }
        if (!is_long && o->letter == argument[1] && (o->value || !*rest)) {
            *value = *rest ? rest : NULL;
            return o;
        }
    }
    return NULL;
}

static bool take_choice(parser *p, const option *o, const char *value, int32_t *choice)
{
    const char *word = o->value;
    for (*choice = 0; *word; ++*choice) {
        size_t length = strcspn(word, "|");
        if (strlen(value) == length && strncmp(word, value, length) == 0)
            return true;
        word += length + (word[length] == '|');
    }
    return refuse(p, "--%s takes %s, not \"%s\"", o->name, o->value, value);
}

static bool take_number(parser *p, const option *o, const char *value, void *field)
{
    char joined[MAX_COMPLAINT];
    /* The shell makes two arguments of an unquoted 1.5 GB. */
    if (o->kind == OPTION_SIZE && *p->next && is_size_unit(*p->next) &&
        snprintf(joined, sizeof joined, "%s %s", value, *p->next) < (int)sizeof joined) {
        value = joined;
        p->next++;
    }
    uint64_t number = 0;
    const char *fault = (o->kind == OPTION_SIZE ? parse_size : parse_count)(value, &number);
    if (!fault && o->kind == OPTION_COUNT_32 && number > UINT32_MAX)
        fault = "it is too large";
    if (fault)
        return refuse(p, "--%s cannot be \"%s\": %s", o->name, value, fault);
    if (o->kind == OPTION_COUNT_32)
        *(uint32_t *)field = (uint32_t)number;
    else
        *(uint64_t *)field = number;
    return true;
}

static bool take_option(parser *p, const char *argument)
{
    const char *value = NULL;
    const option *o = find_option(argument, &value);
    if (!o)
        return refuse_unknown(p, argument);
    p->given[o - options] = true;
    void *field = (char *)p->asked + o->field;
    if (!o->value) {
        if (o->kind == OPTION_FLAG)
            *(uint32_t *)field |= (uint32_t)o->constant;
        else
            *(int32_t *)field = o->constant;
        return !value || refuse(p, "--%s takes no value", o->name);
    }
    /* In "-o --json" the value was forgotten; it is not a file called --json. */
    if (!value && *p->next && strncmp(*p->next, "--", 2) != 0)
        value = *p->next++;
    if (!value || !*value)
        return refuse(p, "--%s needs a value: %s", o->name, o->value);
    if (o->kind == OPTION_CHOICE)
        return take_choice(p, o, value, field);
    if (o->kind != OPTION_TEXT)
        return take_number(p, o, value, field);
    *(const char **)field = value;
    return true;
}

/* ---- The whole line ------------------------------------------------------------------------- */

static bool take_subcommand(parser *p, const char *word)
{
    if (strcmp(word, "help") == 0) {
        p->asked->flags |= WANTS_HELP;
        return true;
    }
    for (int i = 0; i < NO_SUBCOMMAND; i++)
        if (strcmp(word, subcommand_names[i]) == 0) {
            p->asked->subcommand = (subcommand)i;
            return true;
        }
    if (strpbrk(word, "./\\"))
        return refuse(p, "a command comes first, as in: onnxsize size %s", word);
    return refuse(p, "unknown command \"%s\"; there are size, plan, save and check", word);
}

static bool take_word(parser *p, const char *word)
{
    request *asked = p->asked;
    if (asked->subcommand == NO_SUBCOMMAND)
        return take_subcommand(p, word);
    if (!asked->model) {
        asked->model = word;
        return true;
    }
    if ((1 << asked->subcommand & PLACING) && !asked->output)
        return refuse(p, "unexpected \"%s\"; to write there, say: -o %s", word, word);
    return refuse(p, "unexpected \"%s\"; %s takes one model", word,
                  subcommand_names[asked->subcommand]);
}

/* A pipe carries one file, and nothing else. */
static bool settle_pipe(parser *p)
{
    request *asked = p->asked;
    onnxsize_plan_options *plan = &asked->plan;
    if (plan->external == ONNXSIZE_EXTERNAL_ALWAYS || plan->location || plan->shard_size ||
        (plan->flags & (ONNXSIZE_PLAN_FILE_PER_TENSOR | ONNXSIZE_PLAN_KEEP_REFS)))
        return refuse(p, "-o - writes a single file; for data files, give -o a path");
    plan->external = ONNXSIZE_EXTERNAL_NEVER;
    if (asked->subcommand != SAVE)
        return true;
    if (asked->flags & WANTS_JSON)
        return refuse(p, "with -o - the model takes standard output; get the JSON from plan");
    if (system_display_of(system_standard(SYSTEM_OUTPUT)).terminal)
        return refuse(p, "-o - would write a model to the terminal; redirect it, or give a path");
    return true;
}

static bool settle(parser *p)
{
    const request *asked = p->asked;
    if (asked->flags & (WANTS_HELP | WANTS_VERSION))
        return true;
    if (asked->subcommand == NO_SUBCOMMAND) {
        print_help(p->errors, NO_SUBCOMMAND);
        return false;
    }
    const char *name = subcommand_names[asked->subcommand];
    for (const option *o = options; o->name; o++)
        if (p->given[o - options] && !(o->subcommands & 1 << asked->subcommand))
            return refuse(p, "--%s is an option of %s, not of %s", o->name,
                          o->subcommands & 1 << SAVE ? "save" : "size", name);
    if (!asked->model)
        return refuse(p, "%s needs a model, as in: onnxsize %s model.onnx", name, name);
    if (asked->subcommand == SAVE && !asked->output)
        return refuse(p, "save needs -o OUT, which may be the model's own path");
    if (is_pipe(asked->model) && asked->allowed_folder)
        return refuse(p,
                      "a model on a pipe can have no data files; for --allow-folder, give a path");
    if (is_pipe(asked->model) && system_display_of(system_standard(SYSTEM_INPUT)).terminal)
        return refuse(p, "- reads a model from a pipe, but standard input is the terminal");
    return !is_pipe(asked->output) || settle_pipe(p);
}

bool parse_arguments(int argc, char **argv, request *asked, printer *errors)
{
    *asked = (request){.subcommand = NO_SUBCOMMAND, .top = ONNXSIZE_NONE};
    onnxsize_open_options_init(&asked->open, sizeof asked->open);
    onnxsize_plan_options_init(&asked->plan, sizeof asked->plan);
    onnxsize_write_options_init(&asked->write, sizeof asked->write);

    parser p = {.next = argv + (argc > 0), .asked = asked, .errors = errors};
    bool options_ended = false;
    while (*p.next) {
        const char *argument = *p.next++;
        bool is_option = !options_ended && argument[0] == '-' && argument[1];
        if (is_option && strcmp(argument, "--") == 0)
            options_ended = true;
        else if (!(is_option ? take_option : take_word)(&p, argument))
            return false;
    }
    return settle(&p);
}
