/* Planning for a path, whose folder decides what can be referred to and which names are free. */
#include "files/overwrite_check.h"
#include "files/refer.h"
#include "plan/create.h"

typedef struct path_request {
    onnxsize_plan_options options;
    ons_path folder; /* as the caller gave it */
    ons_path other;
} path_request;

/* Only a file that is there can make a name taken, so the search for free names ends. Whatever else
 * is wrong with the destination is left for a save to report: a plan needs no folder. */
static onnxsize_status names_are_free(void *user, const onnxsize_plan *plan, bool *free,
                                      onnxsize_error *error)
{
    path_request *request = user;
    int code = ENOENT;
    for (size_t i = 1; i < plan->outputs.count && code == ENOENT; i++) {
        ons_stat found;
        code = ons_sys_stat(
            ons_path_join(&request->other, request->folder.text, plan->outputs.items[i].name),
            false, &found);
    }
    *free = true;
    if (code == ENOENT)
        return ONNXSIZE_OK;
    const onnxsize_write_options options = {.progress = request->options.progress,
                                            .user = request->options.user};
    ons_save *save = ons_save_new(plan, &options);
    if (!save)
        return ONS_NO_MEMORY(error);
    save->names_only = true;
    onnxsize_status status = ons_save_set_folder(save, request->folder.text);
    if (status == ONNXSIZE_OK)
        status = ons_overwrite_check(save);
    *free = !save->name_taken;
    const bool failed = status == ONNXSIZE_ERROR_IO ? !ons_is_unreachable(save->error->code)
                                                    : status == ONNXSIZE_ERROR_MEMORY ||
                                                          status == ONNXSIZE_ERROR_CALLBACK ||
                                                          status == ONNXSIZE_ERROR_CANCELLED;
    return ons_save_end(save, failed ? status : ONNXSIZE_OK, error);
}

static onnxsize_status plan_for(const onnxsize_model *model, const char *path,
                                path_request *request, onnxsize_plan **plan, onnxsize_error *error)
{
    onnxsize_plan_options *options = &request->options;
    ons_stat found;
    bool stream = false;
    if (options->external == ONNXSIZE_EXTERNAL_AUTO && !ons_is_stream(path, &found, &stream) &&
        stream)
        options->external = ONNXSIZE_EXTERNAL_IF_ASKED;
    ons_destination destination = {.names_are_free = names_are_free, .user = request};
    ons_referrer *referrer = NULL;
    onnxsize_status status = ONNXSIZE_OK;
    ons_path_folder(&request->folder, path);
    if (ons_options_need_folder(options)) {
        ONS_TRY(
            ons_path_real_folder(ons_path_folder(&request->other, path), &request->folder, error));
        status = ons_referrer_create(model, options, request->folder.text, &destination, &referrer,
                                     error);
    }
    if (status == ONNXSIZE_OK)
        status = ons_plan_make(model, options, &destination, plan, error);
    ons_referrer_free(referrer);
    return status;
}

onnxsize_status onnxsize_model_plan(const onnxsize_model *model, const char *path,
                                    const onnxsize_plan_options *options, onnxsize_plan **plan,
                                    onnxsize_error *error)
{
    if (plan)
        *plan = NULL;
    if (!model || !path || !plan)
        return ONS_NULL_ARGUMENT(error);
    const char *name = ons_path_name(path);
    if (strspn(name, ".") == strlen(name))
        return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT,
                        "%s names no file; give the path of the model to be", ONS_PATH(path));
    path_request *request = ons_allocate(&model->heap, 1, sizeof *request);
    if (!request)
        return ONS_NO_MEMORY(error);
    onnxsize_status status = ons_plan_options_in(&request->options, options, name, __func__, error);
    if (status == ONNXSIZE_OK)
        status = plan_for(model, path, request, plan, error);
    ons_free(&model->heap, request);
    return status;
}
