/* The onnxsize command. It decides nothing about a model: that is the library's work, reached
 * through the public header alone. */
#include <errno.h>

#include "arguments.h"
#include "help.h"
#include "subcommands.h"

static void print_version(printer *out)
{
    unsigned long version = onnxsize_version();
    print_format(out, "onnxsize %lu.%lu.%lu\n", version / 10000, version / 100 % 100,
                 version % 100);
}

static int run(job *work, int argc, char **argv)
{
    static int (*const subcommands[])(job *) = {[SIZE] = run_size,
                                                [PLAN] = run_plan,
                                                [SAVE] = run_save,
                                                [CHECK] = run_check,
                                                [DIFF] = run_diff};
    const request *asked = &work->asked;
    if (!parse_arguments(argc, argv, &work->asked, &work->errors))
        return STATUS_USAGE;
    if (asked->flags & WANTS_HELP)
        print_help(&work->out, asked->subcommand);
    else if (asked->flags & WANTS_VERSION)
        print_version(&work->out);
    else
        return subcommands[asked->subcommand](work);
    return STATUS_DONE;
}

int main(int argc, char **argv)
{
    static job work; /* its buffers are too large for a small stack */
    int code = system_start(&argc, &argv);
    printer_open(&work.out, SYSTEM_OUTPUT);
    printer_open(&work.errors, SYSTEM_ERRORS);
    if (code)
        job_set_error(&work, ONNXSIZE_ERROR_IO, "cannot start", code);
    int status = code ? job_fail(&work) : run(&work, argc, argv);
    work.subject = NULL;
    job_forget_messages(&work);
    request_free(&work.asked);

    printer_flush(&work.out);
    if (work.out.error && work.out.error != EPIPE) {
        job_set_error(&work, ONNXSIZE_ERROR_IO, "cannot write to standard output", work.out.error);
        status = job_fail(&work);
    }
    printer_flush(&work.errors);
    if (work.out.error == EPIPE)
        system_exit_unread();
    /* A save that was interrupted too late to stop is done, and its status says so. */
    if (status != STATUS_DONE && system_interrupted())
        system_exit_interrupted();
    return status;
}
