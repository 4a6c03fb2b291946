/* onnxsize plan and onnxsize save: the same decision, shown or carried out. */
#include "input.h"
#include "plan_report.h"
#include "subcommands.h"

static int32_t on_reading(void *user, uint64_t done, uint64_t total)
{
    progress_update(&((job *)user)->bar, "Reading", done, total);
    return system_interrupted();
}

static int32_t on_writing(void *user, uint64_t done, uint64_t total)
{
    progress_update(&((job *)user)->bar, "Saving", done, total);
    return system_interrupted();
}

static int32_t write_output(void *user, const void *bytes, size_t size)
{
    printer *out = &((job *)user)->out;
    out->error = system_write(out->file, bytes, size);
    return out->error;
}

static void connect_callbacks(job *work)
{
    request *asked = &work->asked;
    asked->plan.report = asked->write.report = job_warn;
    asked->plan.user = asked->write.user = work;
    asked->plan.progress = on_reading;
    asked->write.progress = on_writing;
    job_enable_progress(work);
}

static bool make_plan(job *work, const input *in, onnxsize_plan **plan)
{
    const request *asked = &work->asked;
    if (is_dash(asked->output))
        return !onnxsize_model_write(in->model, NULL, NULL, &asked->plan, NULL, plan, &work->error);
    const char *path = asked->output ? asked->output : in->path;
    return !(path ? onnxsize_model_plan(in->model, path, &asked->plan, plan, &work->error)
                  : onnxsize_plan_create(in->model, &asked->plan, plan, &work->error));
}

static bool save_to_pipe(job *work, input *in, onnxsize_plan **plan)
{
    return input_open(work, 0, in) &&
           !onnxsize_model_write(in->model, write_output, work, &work->asked.plan,
                                 &work->asked.write, plan, &work->error);
}

static bool save_to_path(job *work, input *in, onnxsize_plan **plan)
{
    const request *asked = &work->asked;
    /* If a save in place was killed, the input is not there until that save is finished. */
    if (onnxsize_recover(asked->output, NULL, &work->error) || !input_open(work, 0, in))
        return false;
    /* Hold signals until the save has cleaned up. A save to a stream leaves nothing to clean up, so
     * there a signal acts at once. */
    system_hold_interrupts(!system_is_stream(asked->output));
    onnxsize_status status = onnxsize_model_save(in->model, asked->output, &asked->plan,
                                                 &asked->write, plan, &work->error);
    system_hold_interrupts(false);
    return !status;
}

static int report_failure(job *work)
{
    const request *asked = &work->asked;
    if (work->out.error) /* main says what is wrong with standard output */
        return STATUS_FAILED;
    if (work->error.status == ONNXSIZE_ERROR_CANCELLED) {
        bool staged = !(asked->write.flags & ONNXSIZE_WRITE_DIRECT) && !asked->to_standard_output;
        print(&work->errors, staged ? "Cancelled; nothing was saved or changed.\n"
                                    : "Cancelled; what was written so far is incomplete.\n");
        return STATUS_FAILED;
    }
    return job_fail(work);
}

static void report_success(job *work, const onnxsize_plan *plan)
{
    const request *asked = &work->asked;
    if (asked->flags & WANTS_JSON)
        print_json_plan(work, plan);
    else if (asked->verbosity == QUIET)
        return;
    else if (!asked->to_standard_output)
        print_plan(asked, &work->out, plan);
    else
        (asked->verbosity == VERBOSE ? print_plan : print_needed_files)(asked, &work->errors, plan);
}

static int finish(job *work, bool ok, input *in, onnxsize_plan *plan)
{
    progress_erase(&work->bar);
    if (ok)
        report_success(work, plan);
    onnxsize_plan_free(plan);
    input_close(in);
    return ok ? STATUS_DONE : report_failure(work);
}

int run_plan(job *work)
{
    input in = {0};
    onnxsize_plan *plan = NULL;
    connect_callbacks(work);
    bool ok = input_open(work, 0, &in) && make_plan(work, &in, &plan);
    return finish(work, ok, &in, plan);
}

int run_save(job *work)
{
    request *asked = &work->asked;
    input in = {0};
    onnxsize_plan *plan = NULL;
    /* After -o /dev/stderr or 2>&1, a warning would land in the model. */
    if (system_names_standard(asked->output, SYSTEM_ERRORS))
        asked->verbosity = QUIET;
    connect_callbacks(work);
    /* A socket cannot be opened again by its name. A regular file is saved by its name, so that the
     * library can refuse one that the source needs. */
    bool piped =
        is_dash(asked->output) || (asked->to_standard_output && system_is_stream(asked->output));
    bool ok = (piped ? save_to_pipe : save_to_path)(work, &in, &plan);
    return finish(work, ok, &in, plan);
}
