/* Planning for a path, whose folder decides what can be referred to and which names are free. */
#include "files/refer.h"
#include "plan/create.h"
#include "platform/path.h"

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
                        "%s names no file; give the path of the model to be", ONS_QUOTE_PATH(path));
    onnxsize_plan_options checked;
    ONS_TRY(ons_plan_options_in(&checked, options, name, error));
    ons_destination destination = {0};
    ons_referrer *referrer = NULL;
    ons_path given;
    ons_path folder;
    onnxsize_status status = ONNXSIZE_OK;
    if (ons_options_need_folder(&checked)) {
        ONS_TRY(ons_path_real_folder(ons_path_folder(&given, path), &folder, error));
        status = ons_referrer_create(model, &checked, folder.text, &destination, &referrer, error);
    }
    if (status == ONNXSIZE_OK)
        status = ons_plan_make(model, &checked, &destination, plan, error);
    ons_referrer_free(referrer);
    return status;
}
