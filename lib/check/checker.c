/* Reporting a problem. A repair is promised only after a save has been planned and verified. */
#include "check/checker.h"

#include "model/data_file.h"
#include "plan/create.h"

const char *ons_source_file_name(const onnxsize_source *source)
{
    const char *name = source->path ? source->name : NULL;
    for (const char *slash = NULL; name && (slash = strpbrk(name, "/\\"));)
        name = slash + 1;
    return name;
}

/* A save in place may keep the name of a data file. If that is longer than the default one, this is
 * the most that it adds to the references. */
static uint64_t room_for_kept_names(const onnxsize_model *model, const char *name)
{
    const size_t usual = strlen(name) + strlen(".data");
    size_t longest = usual;
    for (size_t i = 0; i < model->index.files.count; i++)
        if (model->index.files.items[i].kind == ONNXSIZE_FILE_DATA)
            longest = (size_t)ons_max(longest, strlen(model->index.files.items[i].location));
    return (uint64_t)(longest - usual) * model->tensors.count;
}

static onnxsize_status open_side_files(const onnxsize_model *model)
{
    for (uint32_t i = 0; i < model->index.files.count; i++) {
        ons_data_file side = {0};
        if (model->index.files.items[i].kind == ONNXSIZE_FILE_SIDE)
            ONS_TRY(ons_data_file_open(&side, model, i, NULL));
        ons_data_file_close(&side);
    }
    return ONNXSIZE_OK;
}

/* Does what a save under the model's own name would do before its first byte. */
static onnxsize_status try_save(const ons_checker *c)
{
    onnxsize_plan_options options;
    ONS_TRY(ons_plan_options_in(&options, NULL, ons_source_file_name(&c->model->index.source),
                                __func__, NULL));
    options.target = c->target;
    options.limit = c->limit;
    if (c->target != ONNXSIZE_TARGET_WEB)
        options.limit -= ons_min(c->limit, room_for_kept_names(c->model, options.name));
    onnxsize_plan *plan = NULL;
    ONS_TRY(ons_plan_make(c->model, &options, &(ons_destination){0}, &plan, NULL));
    const onnxsize_status status = onnxsize_plan_verify(plan, NULL);
    onnxsize_plan_free(plan);
    ONS_TRY(status);
    return open_side_files(c->model);
}

/* Adds to `c->problem` that a save repairs it, unless that save would fail. */
static onnxsize_status offer_repair(ons_checker *c)
{
    if (!c->save_tried) {
        const onnxsize_status status = try_save(c);
        if (status == ONNXSIZE_ERROR_MEMORY)
            return ONS_NO_MEMORY(c->error);
        c->save_tried = true;
        c->save_succeeds = status == ONNXSIZE_OK;
    }
    if (c->save_succeeds)
        ons_error_append(&c->problem, "; `save` repairs this");
    if (c->save_succeeds && c->target != ONNXSIZE_TARGET_DEFAULT)
        ons_error_append(&c->problem, " for the same %s", ons_model_spell(c->model, "target"));
    return ONNXSIZE_OK;
}

/* Ends the check with `c->problem`, which is not the model's fault. */
static onnxsize_status give_up(const ons_checker *c, onnxsize_status status)
{
    if (c->error)
        *c->error = c->problem;
    return status;
}

onnxsize_status ons_report_problem(ons_checker *checker, onnxsize_status status, int how)
{
    if (status == ONNXSIZE_OK)
        return ONNXSIZE_OK;
    if (status == ONNXSIZE_ERROR_MEMORY)
        return give_up(checker, status);
    checker->errors += (how & ONS_FATAL) != 0;
    if (!checker->report)
        return ONNXSIZE_OK;
    if (how & ONS_REPAIRED)
        ONS_TRY(offer_repair(checker));
    return ons_callback(checker->report(checker->user, how & ONS_FATAL, checker->problem.message),
                        "report", checker->error);
}

onnxsize_status ons_report_read(ons_checker *checker, onnxsize_status status, int how)
{
    if (status == ONNXSIZE_ERROR_CALLBACK || status == ONNXSIZE_ERROR_IO)
        return give_up(checker, status);
    return ons_report_problem(checker, status, how);
}
