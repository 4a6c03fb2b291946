/* Decides each tensor's rule from its class, the options and the callbacks, and finds out whether
 * its bytes already lie where the new model can refer to them. */
#include "plan/candidates.h"

#include "base/abi.h"
#include "model/data_file.h"
#include "model/origin.h"
#include "plan/dedup.h"
#include "rules/classify.h"
#include "schema/types.h"

/* Sets `*number` to that of the needed file with this name, listing it if it is new. */
static onnxsize_status list_file(ons_candidates *c, const ons_request *r, ons_needed_file file,
                                 uint32_t *number)
{
    ons_map_entry *entry = ons_map_add(r->heap, &c->known, 0, ons_text_of(file.name));
    if (!entry || !ONS_RESERVE(r->heap, c->files, 1))
        return ONS_NO_MEMORY(r->error);
    if (entry->value == ONS_NONE) {
        if (!strcmp(file.name, r->options.name))
            return ONS_FAIL(r->error, ONNXSIZE_ERROR_REFUSED,
                            "the model cannot be named %s, a file that it goes on referring to; "
                            "choose another name, or leave out %s",
                            ONS_PATH(file.name),
                            ons_model_spell(r->model, "ONNXSIZE_PLAN_KEEP_REFS"));
        file.name = entry->key;
        entry->value = (uint32_t)c->files.count;
        c->files.items[c->files.count++] = file;
    }
    *number = entry->value;
    return ONNXSIZE_OK;
}

static onnxsize_status list_own_file(ons_candidates *c, const ons_request *r, uint32_t listed,
                                     uint32_t *number)
{
    const ons_file *file = &r->model->index.files.items[listed];
    return list_file(
        c, r, (ons_needed_file){.name = file->location, .listed = listed, .kind = file->kind},
        number);
}

onnxsize_status ons_candidates_list_side_files(ons_candidates *candidates,
                                               const ons_request *request)
{
    const ons_files *files = &request->model->index.files;
    for (uint32_t i = 0, number = 0; i < files->count; i++)
        if (files->items[i].kind == ONNXSIZE_FILE_SIDE)
            ONS_TRY(list_own_file(candidates, request, i, &number));
    return ONNXSIZE_OK;
}

static onnxsize_status keep_file(ons_candidates *c, const ons_request *r, const ons_tensor *tensor,
                                 ons_candidate *candidate)
{
    const ons_file *file = &r->model->index.files.items[tensor->file];
    if (r->options.external == ONNXSIZE_EXTERNAL_NEVER)
        return ONS_FAIL(r->error, ONNXSIZE_ERROR_ARGUMENT,
                        "%s keeps data files, and %s is never; choose one",
                        ons_model_spell(r->model, "ONNXSIZE_PLAN_KEEP_REFS"),
                        ons_model_spell(r->model, "external"));
    ONS_TRY(ons_file_allowed(r->model, file, r->error));
    return list_own_file(c, r, tensor->file, &candidate->file);
}

/* The tensor's address, if a back end can read its elements straight from there; or 0. */
static uintptr_t aligned_address(const ons_request *r, const ons_tensor *tensor)
{
    if (!(r->options.flags & ONNXSIZE_PLAN_ADDRESSES) || tensor->bytes < r->options.threshold)
        return 0;
    ons_origin origin;
    ons_origin_of(r->model, tensor, &origin);
    const uintptr_t address = (uintptr_t)ons_origin_memory(&origin);
    const unsigned unit = ons_type_of(tensor->type)->unit;
    return !unit || address % unit == 0 ? address : 0;
}

static onnxsize_status set_rule(ons_candidates *c, const ons_request *r, size_t index,
                                uint8_t class_)
{
    const ons_tensor *tensor = &r->tensors[index];
    int32_t wish = -1;
    if (r->options.place && ons_class_can_move(class_)) {
        const onnxsize_tensor described = ons_tensor_describe(r->model, tensor, index);
        ONS_TRY(
            ons_callback(r->options.place(r->options.user, &described, &wish), "place", r->error));
        ONS_TRY(ons_check_option(wish >= -1 && wish <= ONNXSIZE_PLACEMENT_EXTERNAL,
                                 "the place callback's choice", r->error));
    }
    ons_candidate *candidate = &c->items[index];
    *candidate =
        (ons_candidate){.file = ONS_NONE, .rule = ONS_STAYS, .reason = class_, .class_ = class_};
    const bool external = tensor->storage == ONNXSIZE_STORAGE_EXTERNAL;
    if (wish >= 0) {
        candidate->rule = wish == ONNXSIZE_PLACEMENT_EXTERNAL ? ONS_MOVES : ONS_STAYS;
        candidate->reason = ONNXSIZE_REASON_CALLER;
    } else if (r->options.flags & ONNXSIZE_PLAN_KEEP_REFS &&
               (external || tensor->storage == ONNXSIZE_STORAGE_MEMORY)) {
        candidate->rule = ONS_KEEPS;
        candidate->reason = ONNXSIZE_REASON_KEPT_REFERENCE;
        candidate->offset = tensor->offset;
        return external ? keep_file(c, r, tensor, candidate) : ONNXSIZE_OK;
    } else if (class_ == ONS_SAFE && ons_request_written(r, index)) {
        candidate->rule = ONS_MOVES;
        candidate->reason = ONNXSIZE_REASON_CALLER;
    } else if (class_ == ONS_SAFE) {
        candidate->offset = aligned_address(r, tensor);
        candidate->rule = candidate->offset ? ONS_ADDRESSED : ONS_MAY_MOVE;
        candidate->reason = ONNXSIZE_REASON_THRESHOLD;
    } else if (class_ == ONNXSIZE_REASON_NOT_LOADED) {
        candidate->rule = ONS_MAY_MOVE_UNLOADED;
    } else if (class_ == ONNXSIZE_REASON_ATTRIBUTE) {
        candidate->rule = ONS_MAY_MOVE_ATTRIBUTE;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_candidates_rule(ons_candidates *candidates, const ons_request *request)
{
    if (candidates->items)
        return ONNXSIZE_OK;
    candidates->items = ons_allocate(request->heap, request->count, sizeof *candidates->items);
    if (!candidates->items)
        return ONS_NO_MEMORY(request->error);
    uint8_t *classes = NULL;
    onnxsize_status status =
        ons_classify(request->model, (int32_t)request->options.target, &classes, request->error);
    for (size_t i = 0; i < request->count && status == ONNXSIZE_OK; i++)
        status = set_rule(candidates, request, i, classes[i]);
    ons_free(request->heap, classes);
    return status;
}

static onnxsize_status ask_where(ons_candidates *c, const ons_request *r, size_t index)
{
    const ons_tensor *tensor = &r->tensors[index];
    ons_candidate *candidate = &c->items[index];
    ons_referral referral = {NULL, 0, 0};
    candidate->referral_asked = true;
    if (r->options.refer) {
        const onnxsize_tensor described = ons_tensor_describe(r->model, tensor, index);
        ONS_TRY(ons_callback(
            r->options.refer(r->options.user, &described, &referral.location, &referral.offset),
            "refer", r->error));
        ONS_TRY(ons_check_option(!referral.location ||
                                     (*referral.location && referral.offset <= ONS_MAX_BYTES),
                                 "the refer callback's location or offset", r->error));
    }
    if (!referral.location && r->destination.refer)
        ONS_TRY(r->destination.refer(r->destination.refer_user, tensor, &referral, r->error));
    if (!referral.location)
        return ONNXSIZE_OK;
    candidate->offset = referral.offset;
    return list_file(c, r,
                     (ons_needed_file){.name = referral.location,
                                       .stamp = referral.stamp,
                                       .listed = ONS_NONE,
                                       .kind = ONNXSIZE_FILE_DATA},
                     &candidate->file);
}

/* Marks in `written` the tensors whose bytes a layout may have to write. */
static onnxsize_status ask_all(ons_candidates *c, const ons_request *r, bool *written)
{
    for (size_t i = 0; i < r->count; i++) {
        const ons_candidate *candidate = &c->items[i];
        const bool tier = candidate->rule >= ONS_MAY_MOVE && candidate->rule < ONS_MOVES;
        const bool may_move =
            !ons_request_written(r, i) &&
            (candidate->rule == ONS_MOVES || (tier && r->tensors[i].bytes >= c->least));
        const bool allowed = candidate->rule == ONS_MOVES || candidate->rule == ONS_MAY_MOVE ||
                             r->options.flags & ONNXSIZE_PLAN_LAST_RESORT;
        if (may_move && allowed && !candidate->referral_asked && ons_request_refers(r))
            ONS_TRY(ask_where(c, r, i));
        written[i] = may_move && candidate->file == ONS_NONE &&
                     r->tensors[i].storage != ONNXSIZE_STORAGE_MISSING;
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_candidates_prepare(ons_candidates *candidates, const ons_request *request,
                                       uint64_t least)
{
    if (candidates->prepared && candidates->least <= least)
        return ONNXSIZE_OK;
    ONS_TRY(ons_candidates_rule(candidates, request));
    candidates->prepared = true;
    candidates->least = least;
    bool *written = ons_allocate(request->heap, request->count, sizeof *written);
    onnxsize_status status =
        written ? ask_all(candidates, request, written) : ONS_NO_MEMORY(request->error);
    if (status == ONNXSIZE_OK)
        status = ons_find_equals(request, written, &candidates->equals);
    ons_free(request->heap, written);
    return status;
}
