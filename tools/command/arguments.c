/* Turns arguments into a request, or says what is wrong with them and what was probably meant. */
#include "arguments.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "help.h"
#include "option_values.h"
#include "spellings.h"

enum { MAX_COMPLAINT = 1024 }; /* a sentence that quotes an argument or two */
enum { MIN_LIKENESS = 3 };     /* letters that a misspelt option must share with the real one */

typedef struct parser {
    char **next; /* ends with NULL */
    request *asked;
    printer *errors;
    bool given[MAX_OPTIONS];
} parser;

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

/* How many leading letters two names share, ignoring dashes and underscores. */
static size_t common_start(const char *a, const char *b)
{
    for (size_t same = 0;; same++, a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (!*a || *a != *b)
            return same;
    }
}

static bool refuse_unknown(parser *p, const char *argument)
{
    const option *closest = NULL;
    size_t best = MIN_LIKENESS - 1;
    for (const option *o = options; o->name; o++) {
        size_t same = common_start(argument, o->name);
        if (same > best) {
            best = same;
            closest = o;
        }
    }
    if (closest)
        return refuse(p, "unknown option %s; did you mean --%s?", argument, closest->name);
    return refuse(p, "unknown option %s", argument);
}

/* Finds the option that `text` names, as in name or name=value. */
static const option *find_name(const char *text, const char **value)
{
    size_t length = strcspn(text, "=");
    *value = text[length] ? text + length + 1 : NULL;
    for (const option *o = options; o->name; o++)
        if (strlen(o->name) == length && strncmp(o->name, text, length) == 0)
            return o;
    return NULL;
}

/* Finds --name, --name=value, -x, -xvalue or -x=value. */
static const option *find_option(const char *argument, const char **value)
{
    const char *rest = argument + 2;
    if (argument[1] == '-')
        return find_name(rest, value);
    if (find_name(argument + 1, value)) /* -output lacks a dash; it is not -o utput */
        return NULL;
    *value = *rest ? rest + (*rest == '=') : NULL;
    for (const option *o = options; o->name; o++)
        if (o->letter == argument[1] && (o->value || !*rest))
            return o;
    return NULL;
}

/* In "-o -q" or "--share -oout.onnx" the value was forgotten. In "-o -out.onnx" it was not. */
static bool is_option_not_value(const char *argument, const option *after)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
    if (argument[0] != '-' || !argument[1])
        return false;
    const char *value;
    const option *found = find_option(argument, &value);
    return argument[1] == '-' || !argument[strspn(argument, letters)] ||
           find_name(argument + 1, &value) || (found && found != after);
}

static bool take_size(parser *p, const option *o, const char *value, uint64_t *field)
{
    char joined[MAX_COMPLAINT];
    /* The shell makes two arguments of an unquoted 1.5 GB. */
    if (*p->next && is_size_unit(*p->next) &&
        snprintf(joined, sizeof joined, "%s %s", value, *p->next) < (int)sizeof joined) {
        value = joined;
        p->next++;
    }
    onnxsize_error error;
    return !onnxsize_parse_size(value, field, &error) ||
           refuse(p, "--%s: %.900s", o->name, error.message);
}

static bool take_count(parser *p, const option *o, const char *value, void *field)
{
    bool narrow = o->kind == OPTION_COUNT_32;
    uint64_t number = 0;
    const char *fault = parse_count(value, narrow ? UINT32_MAX : UINT64_MAX, &number);
    if (fault)
        return refuse(p, "--%s cannot be \"%s\": %s", o->name, value, fault);
    if (narrow)
        *(uint32_t *)field = (uint32_t)number;
    else
        *(uint64_t *)field = number;
    return true;
}

/* Every list has room for all of the arguments. */
static void append(path_list *list, const char *path)
{
    list->items[list->count++] = path;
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
    bool is_path = o->kind == OPTION_TEXT || o->kind == OPTION_LIST;
    if (!value && *p->next && !is_option_not_value(*p->next, o))
        value = *p->next++;
    if (!value && *p->next && is_path)
        return refuse(p, "--%s needs a value: %s; if %s is a file's name, write --%s=%s", o->name,
                      o->value, *p->next, o->name, *p->next);
    if (!value || !*value)
        return refuse(p, "--%s needs a value: %s", o->name, o->value);
    if (o->kind == OPTION_CHOICE)
        return parse_choice(value, o->value, field) ||
               refuse(p, "--%s takes %s, not \"%s\"", o->name, o->value, value);
    if (o->kind == OPTION_SIZE)
        return take_size(p, o, value, field);
    if (!is_path)
        return take_count(p, o, value, field);
    if (o->kind == OPTION_LIST)
        append(field, value);
    else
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
    return refuse(p, "unknown command \"%s\"; there are size, plan, save, check and diff", word);
}

static bool take_word(parser *p, const char *word)
{
    request *asked = p->asked;
    if (asked->subcommand == NO_SUBCOMMAND)
        return take_subcommand(p, word);
    const char *name = subcommand_names[asked->subcommand];
    if (!(1 << asked->subcommand & PLACING) || !asked->models.count) {
        append(&asked->models, word);
        return true;
    }
    if (asked->share.count)
        return refuse(p, "unexpected \"%s\"; %s takes one model, and each other needs a --share",
                      word, name);
    if (!asked->output)
        return refuse(p, "unexpected \"%s\"; to write there, say: -o %s", word, word);
    return refuse(p, "unexpected \"%s\"; %s takes one model", word, name);
}

static bool check_options_apply(parser *p)
{
    subcommand chosen = p->asked->subcommand;
    for (const option *o = options; o->name; o++)
        if (p->given[o - options] && !(o->subcommands & 1 << chosen))
            return refuse(p, "--%s is an option of %s, not of %s", o->name,
                          o->subcommands & 1 << SAVE ? "save" : "size", subcommand_names[chosen]);
    return true;
}

static bool check_models(parser *p)
{
    const request *asked = p->asked;
    const char *name = subcommand_names[asked->subcommand];
    size_t count = asked->models.count;
    if (asked->subcommand == DIFF && count != 2)
        return refuse(p, "diff takes two models, as in: onnxsize diff old.onnx new.onnx");
    if (!count)
        return refuse(p, "%s needs a model, as in: onnxsize %s model.onnx", name, name);
    if (asked->data.count > 1 && asked->data.count != count)
        return refuse(p, "give --data once, or once for each model, in their order");

    size_t dashes = 0;
    for (size_t i = 0; i < count; i++)
        dashes += is_dash(asked->models.items[i]);
    if (dashes > 1)
        return refuse(p, "standard input holds one model, so only one can be -");
    if (dashes == count && asked->allowed_folder && !asked->data.count)
        return refuse(p, "a model on a pipe has no folder; for --allow-folder, give a path, or "
                         "the folder as --data");
    if (dashes && system_display_of(system_standard(SYSTEM_INPUT)).terminal)
        return refuse(p, "- reads a model from a pipe, but standard input is the terminal");
    return true;
}

static bool check_output(parser *p)
{
    request *asked = p->asked;
    if (asked->subcommand != SAVE)
        return true;
    if (!asked->output)
        return refuse(p, "save needs -o OUT, which may be the model's own path");
    asked->to_standard_output =
        is_dash(asked->output) || system_names_standard(asked->output, SYSTEM_OUTPUT);
    if (!asked->to_standard_output)
        return true;
    const char *model = asked->models.items[0];
    if (!is_dash(model) && system_names_standard(model, SYSTEM_OUTPUT))
        return refuse(p, "standard output leads into %s; save in place with -o alone", model);
    if (asked->flags & WANTS_JSON)
        return refuse(p, "with -o %s the model takes standard output; get the JSON from plan",
                      asked->output);
    if (system_display_of(system_standard(SYSTEM_OUTPUT)).terminal)
        return refuse(p, "-o %s would write a model to the terminal; redirect it, or give a path",
                      asked->output);
    return true;
}

static bool complete_request(parser *p)
{
    request *asked = p->asked;
    if (asked->flags & (WANTS_HELP | WANTS_VERSION))
        return true;
    if (asked->subcommand == NO_SUBCOMMAND) {
        print_help(p->errors, NO_SUBCOMMAND);
        return false;
    }
    asked->several = asked->models.count > 1;
    asked->plan.target = asked->target;
    asked->plan.share = asked->share.count ? asked->share.items : NULL;
    asked->write.flags = asked->write_flags;
    return check_options_apply(p) && check_models(p) && check_output(p);
}

bool parse_arguments(int argc, char **argv, request *asked, printer *errors)
{
    *asked = (request){.subcommand = NO_SUBCOMMAND, .top = ONNXSIZE_NONE};
    onnxsize_open_options_init(&asked->open, sizeof asked->open);
    onnxsize_plan_options_init(&asked->plan, sizeof asked->plan);
    onnxsize_write_options_init(&asked->write, sizeof asked->write);
    asked->open.spellings = asked->write.spellings = spellings;

    parser p = {.next = argv + (argc > 0), .asked = asked, .errors = errors};
    asked->models.items = calloc((size_t)argc + 1, sizeof(char *));
    asked->data.items = calloc((size_t)argc + 1, sizeof(char *));
    asked->share.items = calloc((size_t)argc + 1, sizeof(char *));
    if (!asked->models.items || !asked->data.items || !asked->share.items)
        return refuse(&p, "there is no memory for so many arguments");

    bool options_ended = false;
    while (*p.next) {
        const char *argument = *p.next++;
        bool is_option = !options_ended && argument[0] == '-' && argument[1];
        if (is_option && strcmp(argument, "--") == 0)
            options_ended = true;
        else if (!(is_option ? take_option : take_word)(&p, argument))
            return false;
    }
    return complete_request(&p);
}

void request_free(request *asked)
{
    free(asked->models.items);
    free(asked->data.items);
    free(asked->share.items);
}
