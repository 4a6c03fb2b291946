/* --help: what each subcommand is for, examples, and its part of the table of options. */
#include "help.h"

#include <string.h>

enum { HELP_COLUMN = 27 }; /* where descriptions start, so that the longest ends by column 80 */

typedef struct topic_text {
    const char *usage;
    const char *about;
    const char *examples;
} topic_text;

static const topic_text topics[] = {
    [SIZE] = {"size MODEL... [options]",
              "Shows whether a model fits protobuf's limit, by how much, and which tensors hold\n"
              "its bytes. Sizes are exact. It reads no weights, and needs no data file.\n"
              "For several models it adds what their files take together.\n",
              "  onnxsize size model.onnx\n"
              "  onnxsize size model.onnx --top 25\n"
              "  onnxsize size *.onnx -q                   # a line for each\n"
              "  onnxsize size model.onnx --limit 100MB    # against a limit of your own\n"
              "  zcat model.onnx.gz | onnxsize size - --json\n"},
    [PLAN] = {"plan MODEL [-o OUT] [options]",
              "Shows what save would do: each file with its exact size, and which tensors go\n"
              "where, and why. It writes nothing, and warns if the save would be refused.\n"
              "Without -o, OUT is MODEL itself.\n",
              "  onnxsize plan model.onnx\n"
              "  onnxsize plan model.onnx --external always -v    # a reason for each tensor\n"
              "  onnxsize plan huge.onnx -o small.onnx --no-copy\n"
              "  onnxsize plan model.onnx -o parts.onnx --shard-size 1GB --json\n"},
    [SAVE] = {"save MODEL -o OUT [options]",
              "Writes the model so that it fits, moving weights to data files if need be, or\n"
              "refuses before the first byte. OUT may be MODEL itself: after an error or\n"
              "Ctrl-C the old files are as they were. It changes no bytes that another model\n"
              "uses.\n",
              "  onnxsize save huge.onnx -o fits.onnx\n"
              "  onnxsize save huge.onnx -o small.onnx --no-copy          # needs huge.onnx\n"
              "  onnxsize save model.onnx -o second.onnx --share split.onnx\n"
              "  onnxsize save model.onnx -o web.onnx --target web\n"
              "  onnxsize save model.onnx -o model.onnx --prune           # in place, no litter\n"
              "  onnxsize save split.onnx -o one.onnx --external never    # one file again\n"
              "  onnxsize save split.onnx -o one.onnx --external never --align 64    # to map\n"
              "  onnxsize save huge.onnx -o parts.onnx --shard-size 1GB\n"
              "  onnxsize save split.onnx -o - | gzip > one.onnx.gz\n"},
    [CHECK] = {"check MODEL|FOLDER... [options]",
               "Lists every problem with a model's wire format, size, tensors and files, and how\n"
               "much of each data file it does not use. The exit status is 1 if any problem is\n"
               "an error. It does not validate operators; onnx.checker does that.\n"
               "For a folder it checks every model under it, and lists the files that are named\n"
               "like data and that no model uses.\n",
               "  onnxsize check model.onnx\n"
               "  onnxsize check .\n"
               "  onnxsize check *.onnx -q && echo ready\n"
               "  onnxsize check model.onnx --target web\n"
               "  onnxsize check model.onnx --json\n"},
    [DIFF] = {"diff A B [options]",
              "Tells whether two models hold the same tensors, however they are stored: what\n"
              "one lacks, what differs in type, shape or bytes, and what sharing would save.\n"
              "It does not compare nodes.\n",
              "  onnxsize diff model.onnx split.onnx\n"
              "  onnxsize diff model.onnx split.onnx -q && echo same\n"},
    [NO_SUBCOMMAND] = {"COMMAND MODEL [options]",
                       "Measures an ONNX model exactly, and makes it fit protobuf's 2 GiB limit.\n"
                       "\n"
                       "  size     does it fit, and where are the bytes?\n"
                       "  plan     what would go where, and why; writes nothing\n"
                       "  save     write it so that it fits\n"
                       "  check    are its bytes and files as its readers need them?\n"
                       "  diff     do two models hold the same tensors?\n",
                       "  onnxsize size huge.onnx\n"
                       "  onnxsize save huge.onnx -o fits.onnx\n"
                       "  onnxsize check fits.onnx\n"
                       "  onnxsize diff huge.onnx fits.onnx\n"
                       "  onnxsize save --help    # the options of one command, and examples\n"}};

static void print_option(printer *out, const option *o)
{
    if (o->letter)
        print_format(out, "  -%c, ", o->letter);
    else
        print(out, "      ");
    print_format(out, "--%s%s%s", o->name, o->value ? " " : "", o->value ? o->value : "");
    int column =
        (int)(strlen("  -x, --") + strlen(o->name) + (o->value ? 1 + strlen(o->value) : 0));
    if (column + 2 > HELP_COLUMN) {
        print(out, "\n");
        column = 0;
    }
    print_spaces(out, HELP_COLUMN - column);
    print_format(out, "%s\n", o->help);
}

void print_help(printer *out, subcommand topic)
{
    static const char *const headings[] = {"\nOptions\n", "\nPlacement\n", "\nReading the model\n",
                                           "\nOutput\n"};
    print_styled(out, BOLD, "Usage: ");
    print_format(out, "onnxsize %s\n\n", topics[topic].usage);
    print(out, topics[topic].about);
    print_styled(out, BOLD, "\nExamples\n");
    print(out, topics[topic].examples);

    const option *last = NULL;
    for (const option *o = options; o->name; o++) {
        if (topic == NO_SUBCOMMAND ? o->group != GROUP_GENERAL : !(o->subcommands & 1 << topic))
            continue;
        if (!last || last->group != o->group)
            print_styled(out, BOLD, headings[o->group]);
        print_option(out, o);
        last = o;
    }
    print(out, "\nA SIZE is 4096, 64KiB, 1.5GB or 2g: KB is 1,000 bytes; KiB and K are 1,024.\n"
               "As MODEL or OUT, - is a single-file model on a pipe.\n");
    print(out, topic == DIFF
                   ? "Exit status: 0 the same, 1 different, 2 they could not be compared.\n"
                   : "Exit status: 0 done, 1 failed, 2 wrong usage.\n");
}
