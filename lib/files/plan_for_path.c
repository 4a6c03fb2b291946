/* The planner asks whether a name is free, and the survey answers. */
#include "files/plan_for_path.h"

#include "files/commit.h"
#include "files/file_sort.h"
#include "files/kept_names.h"
#include "files/overwrite_check.h"
#include "files/refer.h"
#include "plan/create.h"
#include "plan/naming.h"
#include "plan/safetensors.h"
#include "plan/stream.h"

/* A used name will do if the new file has the same bytes. Finding that out may mean producing a
 * tensor, so after this many names that differed, only an unused one is looked for. */
enum { MOST_NAMES_COMPARED = 4 };

typedef struct site_planner {
    const ons_site *site;
    onnxsize_plan_options options;
    ons_destination answers;
    ons_folder_names names;
    ons_inputs inputs;
    ons_kept_names kept;
    ons_referrer *referrer;
    size_t differed;
    ons_path path; /* of the name that is being asked about */
} site_planner;

/* Only a file or a reference can make a name taken, so the search for a free one ends. Whatever
 * else is wrong with a place is left for the save to report. */
static onnxsize_status can_hold(void *user, const onnxsize_plan *plan, size_t output,
                                const char *name, bool *free, onnxsize_error *error)
{
    site_planner *planner = user;
    const ons_site *site = planner->site;
    ons_job job = site->job;
    job.error = error;
    ons_file_place place;
    ons_path_join(&planner->path, site->folder.text, name);
    ONS_TRY(ons_place_find(&job, site->folder.text, &planner->path, &place));
    const bool safetensors = ons_is_safetensors_name(name);
    const ons_new_bytes bytes = {.plan = planner->differed < MOST_NAMES_COMPARED ? plan : NULL,
                                 .output = output};
    const char *obstacle = NULL;
    if (place.file.kind == ONS_REGULAR)
        ONS_TRY(ons_find_obstacle(&job, &planner->inputs, &place,
                                  safetensors ? ONS_AS_OTHER_FILE : ONS_AS_BARE_DATA, &obstacle));
    *free = !obstacle && !ons_survey_suspects(&site->survey, &place);
    /* A model that is saved back may keep a name that ends in ".safetensors". If that file is
     * someone's checkpoint, its bytes must not change. */
    ons_file_sort sort = ONS_BARE_DATA;
    if (*free && safetensors && place.file.kind == ONS_REGULAR)
        ONS_TRY(ons_sort_file(&job, &place, &sort));
    if (sort == ONS_OTHER_SAFETENSORS)
        ONS_TRY(ons_place_holds(&job, &place, &bytes, free));
    if (!*free)
        return ONNXSIZE_OK;
    ons_verdict_on_place verdict;
    ONS_TRY(ons_judge_place(&job, &site->survey, &place, &place, &bytes, &verdict));
    *free = !ons_effect_harms(verdict.effect) &&
            !(verdict.effect == ONS_HARMLESS && ons_job_has(&job, ONNXSIZE_WRITE_DIRECT));
    planner->differed += verdict.effect == ONS_CHANGES_BYTES;
    return ONNXSIZE_OK;
}

static onnxsize_status plan_in_folder(site_planner *planner, const onnxsize_model *model,
                                      onnxsize_plan **plan)
{
    onnxsize_plan_options *options = &planner->options;
    const ons_site *site = planner->site;
    const ons_job *job = &site->job;
    const char *folder = site->folder.text;
    ons_file_place destination;
    ons_path_join(&planner->path, folder, site->name);
    ONS_TRY(ons_place_find(job, folder, &planner->path, &destination));
    ONS_TRY(ons_inputs_list(job, model, model->tensors.items, model->tensors.count, &destination,
                            &planner->inputs));
    ONS_TRY(ons_find_kept_names(site, &planner->inputs, model, options, &planner->kept));
    if (planner->kept.names.count && options->external == ONNXSIZE_EXTERNAL_AUTO)
        options->external = ONNXSIZE_EXTERNAL_ALWAYS;
    planner->names = (ons_folder_names){can_hold, planner, &planner->kept};
    planner->answers.names = &planner->names;
    if (ons_options_need_folder(options))
        ONS_TRY(ons_referrer_create(model, options, folder, &planner->answers, &planner->referrer,
                                    job->error));
    ONS_TRY(ons_plan_make(model, options, &planner->answers, plan, job->error));
    return ons_warn_of_lost_names(&planner->kept, options, *plan, job->error);
}

onnxsize_status ons_plan_for_site(const ons_site *site, const onnxsize_model *model,
                                  const onnxsize_plan_options *options, onnxsize_plan **plan)
{
    const ons_job *job = &site->job;
    if (!*site->folder.text)
        return ons_plan_make(model, options, &(ons_destination){0}, plan, job->error);
    site_planner *planner = ons_allocate_zeroed(job->heap, 1, sizeof *planner);
    if (!planner)
        return ONS_NO_MEMORY(job->error);
    planner->site = site;
    planner->options = *options;
    const onnxsize_status status = plan_in_folder(planner, model, plan);
    ons_referrer_free(planner->referrer);
    ons_inputs_free(job, &planner->inputs);
    ons_kept_names_free(job, &planner->kept);
    ons_free(job->heap, planner);
    return status;
}

onnxsize_status ons_check_model_path(const char *path, onnxsize_error *error)
{
    const char *name = ons_path_name(path);
    if (strspn(name, ".") != strlen(name))
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                    "%s names no file; give the path of the model to be", ONS_PATH(path));
}

onnxsize_status ons_plan_options_for_path(onnxsize_plan_options *ours,
                                          const onnxsize_plan_options *theirs, const char *path,
                                          const char *call, onnxsize_error *error)
{
    ONS_TRY(ons_check_model_path(path, error));
    return ons_plan_options_in(ours, theirs, ons_path_name(path), call, error);
}

/* Whether a failure says that the machine or the caller gave up, and not that a path is wrong. */
static bool is_breakdown(onnxsize_status status, const onnxsize_error *error)
{
    return status == ONNXSIZE_ERROR_MEMORY || status == ONNXSIZE_ERROR_CALLBACK ||
           status == ONNXSIZE_ERROR_CANCELLED ||
           (status == ONNXSIZE_ERROR_IO && error->code == EIO);
}

static onnxsize_status plan_and_foretell(ons_site *site, const onnxsize_model *model,
                                         onnxsize_plan_options *options, onnxsize_plan **plan)
{
    onnxsize_error *error = site->job.error;
    ons_stat found;
    bool stream = false;
    if (!ons_is_stream(site->path.text, &found, &stream) && stream) {
        ons_options_for_stream(options);
        return ons_plan_for_site(site, model, options, plan);
    }
    /* A plan needs no folder, unless it is to refer to files there. */
    onnxsize_status status = ons_site_look(site);
    if (status != ONNXSIZE_OK &&
        (*site->folder.text || is_breakdown(status, error) || ons_options_need_folder(options)))
        return status;
    ONS_TRY(ons_plan_for_site(site, model, options, plan));
    if (!options->report || !*site->folder.text)
        return ONNXSIZE_OK;
    status = ons_foresee_save(site, *plan);
    if (status != ONNXSIZE_ERROR_REFUSED)
        return is_breakdown(status, error) ? status : ONNXSIZE_OK;
    ons_error_prefix(error, "the save would be refused: ");
    return ons_callback(options->report(options->user, ONNXSIZE_SEVERITY_WARNING, error->message),
                        "report", error);
}

onnxsize_status onnxsize_model_plan(const onnxsize_model *model, const char *path,
                                    const onnxsize_plan_options *options, onnxsize_plan **plan,
                                    onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !path || !plan)
        return ONS_NULL_ARGUMENT(error);
    onnxsize_plan_options known;
    ONS_TRY(ons_plan_options_for_path(&known, options, path, __func__, error));
    const ons_job job = {.heap = &model->heap,
                         .spellings = model->index.options.spellings,
                         .source = model,
                         .options = {.progress = known.progress, .user = known.user},
                         .total = model->tensor_bytes};
    ons_site *site = ons_site_new(&job, NULL, path);
    if (!site)
        return ONS_NO_MEMORY(error);
    const onnxsize_status status =
        ons_site_end(site, plan_and_foretell(site, model, &known, plan), error);
    if (status != ONNXSIZE_OK) {
        onnxsize_plan_free(*plan);
        *plan = NULL;
    }
    return status;
}
