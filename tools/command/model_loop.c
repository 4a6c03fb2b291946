/* One model's JSON object is the whole result. Those of several go into the list "models". */
#include "model_loop.h"

void json_begin(job *work)
{
    print(&work->out, "{\n  ");
    if (!work->subject)
        return;
    print(&work->out, "\"model\": ");
    print_json(&work->out, work->subject);
    print(&work->out, ",\n  ");
}

int report_each_model(job *work, report_fn report, void *user)
{
    size_t count = work->asked.models.count;
    bool several = work->asked.several;
    bool listed = several && work->asked.flags & WANTS_JSON;
    int worst = STATUS_DONE;
    if (listed)
        print(&work->out, "{\n\"models\": [\n");
    for (size_t i = 0; i < count && !work->out.error; i++) {
        if (listed && i)
            print(&work->out, ",\n");
        input in;
        bool opened = input_open(work, i, &in);
        work->subject = several ? in.name : NULL;
        int status = report(work, &in, opened, user);
        worst = status > worst ? status : worst;
        work->subject = NULL;
        input_close(&in);
        job_forget_messages(work);
        printer_flush(&work->out); /* so that it precedes the next model's warnings */
    }
    if (listed)
        print(&work->out, "\n]");
    if (several && worst == STATUS_DONE && !job_warn_of_unused_data(work))
        return job_fail(work);
    return worst;
}

void json_end(job *work)
{
    print(&work->out, work->subject ? "\n}" : "\n}\n");
}
