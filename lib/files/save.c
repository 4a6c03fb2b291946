/* The public calls that save to files. */
#include "base/abi.h"
#include "disk/file.h"
#include "files/commit.h"
#include "files/plan_for_path.h"
#include "plan/stream.h"

static ons_site *site_to_save(const onnxsize_model *model, const onnxsize_write_options *options,
                              const char *folder, const char *name)
{
    const ons_job job = {.heap = &model->heap,
                         .spellings = model->index.options.spellings,
                         .source = model,
                         .options = *options,
                         .total = model->tensor_bytes};
    return ons_site_new(&job, folder, name);
}

/* Saves `given` or, if that is NULL, plans `model` for the site into `*made` and saves that. */
static onnxsize_status save_at(ons_site *site, const onnxsize_plan *given,
                               const onnxsize_model *model, onnxsize_plan_options *options,
                               onnxsize_plan **made)
{
    const char *path = site->path.text;
    ons_stat found;
    bool stream = false;
    ONS_TRY(ons_path_status(ons_is_stream(path, &found, &stream), "save", path, site->job.error));
    onnxsize_status status = stream ? ONNXSIZE_OK : ons_site_enter(site);
    if (status == ONNXSIZE_OK && !given) {
        if (stream)
            ons_options_for_stream(options);
        ONS_TRY(ons_plan_for_site(site, model, options, made));
        given = *made;
    }
    if (stream)
        return ons_commit_to_stream(site, &found, given);
    if (status == ONNXSIZE_OK)
        status = ons_commit_plan(site, given);
    ons_site_suggest_direct(site, status);
    return status;
}

onnxsize_status onnxsize_plan_save(const onnxsize_plan *plan, const char *folder,
                                   const onnxsize_write_options *options, onnxsize_error *error)
{
    if (!plan || !folder)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options known;
    ONS_TRY(ons_write_options_in(&known, options, __func__, error));
    ons_site *site = site_to_save(plan->model, &known, folder, plan->outputs.items[0].name);
    if (!site)
        return ONS_NO_MEMORY(error);
    return ons_site_end(site, save_at(site, plan, NULL, NULL, NULL), error);
}

static onnxsize_status save_model(const onnxsize_model *model, const char *path,
                                  const onnxsize_plan_options *plan_options,
                                  const onnxsize_write_options *write_options, const char *call,
                                  onnxsize_plan **plan, onnxsize_error *error)
{
    onnxsize_plan_options planning;
    onnxsize_write_options writing;
    ONS_TRY(ons_plan_options_for_path(&planning, plan_options, path, call, error));
    ONS_TRY(ons_write_options_in(&writing, write_options, call, error));
    ons_site *site = site_to_save(model, &writing, NULL, path);
    if (!site)
        return ONS_NO_MEMORY(error);
    onnxsize_plan *made = NULL;
    const onnxsize_status status =
        ons_site_end(site, save_at(site, NULL, model, &planning, &made), error);
    if (plan && status == ONNXSIZE_OK)
        *plan = made;
    else
        onnxsize_plan_free(made);
    return status;
}

onnxsize_status onnxsize_model_save(const onnxsize_model *model, const char *path,
                                    const onnxsize_plan_options *plan_options,
                                    const onnxsize_write_options *write_options,
                                    onnxsize_plan **plan, onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !path)
        return ONS_NULL_ARGUMENT(error);
    return save_model(model, path, plan_options, write_options, __func__, plan, error);
}

onnxsize_status onnxsize_save(const char *from, const char *to,
                              const onnxsize_plan_options *plan_options,
                              const onnxsize_write_options *write_options, onnxsize_error *error)
{
    if (!from || !to)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_write_options known;
    ONS_TRY(ons_write_options_in(&known, write_options, __func__, error));
    ONS_TRY(onnxsize_recover(to, known.allocator, error));
    onnxsize_open_options options;
    onnxsize_open_options_init(&options, sizeof options);
    options.allocator = known.allocator;
    options.spellings = known.spellings;
    onnxsize_model *model = NULL;
    ONS_TRY(onnxsize_model_open_file(from, &options, &model, error));
    const onnxsize_status status =
        save_model(model, to, plan_options, &known, __func__, NULL, error);
    onnxsize_model_free(model);
    return status;
}
