/* Each folder is listed once and each model is read once, so cost is linear in their number. */
#include "files/survey.h"

#include <stdlib.h>

#include "disk/file.h"
#include "disk/folder.h"
#include "files/stage.h"

enum {
    MOST_LINKS = 40,     /* in a row, as in Linux */
    MODELS_PER_WAIT = 32 /* between chances to cancel */
};

typedef struct surveyor {
    const ons_job *job;
    const ons_survey_scope *scope;
    const ons_survey *earlier;
    ons_survey *survey;
    ons_file_place replaced;
    ONS_ARRAY(const char *) names; /* in the folder at hand, that may be models or stages */
    ons_path own_stage;
    ons_path folder;
    ons_path model;
    ons_path link;
} surveyor;

/* ---- Asking --------------------------------------------------------------------------------- */

const char *ons_name_from(const char *folder, const char *path)
{
    if (!ons_path_is_under(path, folder))
        return path;
    path += strlen(folder);
    return path + (*path == '/');
}

/* The folder above one, or an empty text above a root. On Windows a share is a root. */
static ons_text folder_above(ons_text folder)
{
    const ons_text above = ons_folder_part(folder);
    const bool is_server = ONS_WINDOWS && above.size > 2 && above.data[1] == '/' &&
                           !memchr(above.data + 2, '/', above.size - 2);
    return (ons_text){above.data, above.size == folder.size || is_server ? 0 : above.size};
}

bool ons_survey_covers(const ons_survey *survey, const ons_file_place *place)
{
    return ons_map_find(&survey->folders, 0, ons_folder_part(ons_text_of(place->path)));
}

static const ons_use *use_numbered(const ons_survey *survey, uint32_t number)
{
    return number == ONS_NONE ? NULL : &survey->uses.items[number];
}

const ons_use *ons_survey_uses(const ons_survey *survey, const ons_file_place *place)
{
    const ons_map_entry *entry = ons_places_find(&survey->places, place);
    return entry ? use_numbered(survey, entry->value) : NULL;
}

const ons_use *ons_survey_next_use(const ons_survey *survey, const ons_use *use)
{
    return use_numbered(survey, use->next);
}

const ons_surveyed *ons_survey_model_at(const ons_survey *survey, const ons_file_place *place)
{
    const ons_map_entry *entry = ons_map_find(&survey->paths, 0, ons_text_of(place->path));
    return entry ? &survey->models.items[entry->value] : NULL;
}

const ons_surveyed *ons_survey_doubt(const ons_survey *survey, const ons_file_place *place)
{
    for (ons_text at = ons_folder_part(ons_text_of(place->path)); at.size; at = folder_above(at)) {
        const ons_map_entry *entry = ons_map_find(&survey->folders, 0, at);
        if (entry && entry->value != ONS_NONE)
            return &survey->models.items[entry->value];
    }
    return NULL;
}

/* ---- Noting a model ------------------------------------------------------------------------- */

/* Notes a use of `place`, whose path is in `s->link`, and of each place that links lead on to. */
static onnxsize_status note_use(surveyor *s, ons_file_place place, ons_use use)
{
    ons_survey *survey = s->survey;
    for (int links = 0;; links++) {
        ons_map_entry *entry = ons_places_add(s->job, &survey->places, &place);
        if (!entry || !ONS_RESERVE(s->job->heap, survey->uses, 1))
            return ONS_NO_MEMORY(s->job->error);
        use.next = entry->value;
        entry->value = (uint32_t)survey->uses.count;
        survey->uses.items[survey->uses.count++] = use;
        if (place.entry.kind != ONS_LINK || links == MOST_LINKS)
            return ONNXSIZE_OK;
        ONS_TRY(ons_place_follow(s->job, &s->link, &place));
    }
}

/* A copy of a model's place, with its path in `s->link`, from where links can be followed. */
static ons_file_place place_to_follow(surveyor *s, ons_file_place place)
{
    place.path = ons_path_set(&s->link, ons_text_of(place.path));
    return place;
}

static onnxsize_status note_neighbour(surveyor *s, const ons_file_place *own, uint32_t model)
{
    const char *folder = s->folder.text;
    const ons_references references = s->survey->models.items[model].references;
    ONS_TRY(note_use(s, place_to_follow(s, *own), (ons_use){.model = model}));
    for (size_t i = 0; i < references.count; i++) {
        const ons_use use = {.model = model, .reference = &references.items[i]};
        ons_file_place place;
        ONS_TRY(ons_place_locate(s->job, folder, use.reference->spelled, &s->link, &place));
        ONS_TRY(note_use(s, place, use));
        if (ONS_WINDOWS || !use.reference->climbs)
            continue;
        /* onnx takes "a/.." out of a location, and ONNX Runtime follows "a" if it is a link. */
        ons_folder_locate(&s->link, folder, use.reference->spelled);
        ONS_TRY(ons_place_find(s->job, folder, &s->link, &place));
        ONS_TRY(note_use(s, place, use));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status note_replaced(surveyor *s, const ons_references *references)
{
    ons_survey *survey = s->survey;
    for (size_t i = 0; i < references->count; i++) {
        ons_file_place place;
        ONS_TRY(ons_place_locate(s->job, s->scope->folder, references->items[i].spelled, &s->link,
                                 &place));
        if (!ons_path_is_under(place.path, s->scope->folder) || ons_survey_was_used(survey, &place))
            continue;
        ONS_TRY(ons_place_keep(s->job, &survey->arena, &place));
        if (!ons_places_add(s->job, &survey->old_places, &place) ||
            !ONS_RESERVE(s->job->heap, survey->old_files, 1))
            return ONS_NO_MEMORY(s->job->error);
        survey->old_files.items[survey->old_files.count++] = place;
    }
    return ONNXSIZE_OK;
}

/* Appends to the survey's models. */
static onnxsize_status add_surveyed(surveyor *s, ons_surveyed model)
{
    ons_survey *survey = s->survey;
    ons_map_entry *entry = ons_map_add(s->job->heap, &survey->paths, 0, ons_text_of(model.path));
    if (!entry || !ONS_RESERVE(s->job->heap, survey->models, 1))
        return ONS_NO_MEMORY(s->job->error);
    model.path = entry->key;
    entry->value = (uint32_t)survey->models.count;
    survey->models.items[survey->models.count++] = model;
    return survey->models.count % MODELS_PER_WAIT ? ONNXSIZE_OK : ons_job_wait(s->job);
}

/* The model that was added last cannot be judged. It lies in the folder at hand. */
static void note_doubt(surveyor *s)
{
    ons_map_find(&s->survey->folders, 0, ons_text_of(s->folder.text))->value =
        (uint32_t)s->survey->models.count - 1;
}

static onnxsize_status survey_model(surveyor *s, const ons_file_place *place, bool staged,
                                    bool replaced)
{
    if (place->file.kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ons_surveyed model = {
        .path = place->path, .stamp = ons_stat_stamp(&place->file), .staged = staged};
    const ons_surveyed *known = s->earlier ? ons_survey_model_at(s->earlier, place) : NULL;
    if (known && known->stamp == model.stamp)
        model.references = known->references;
    else
        ONS_TRY(ons_references_read(s->job, place->path, s->scope->limits, &s->survey->arena,
                                    &model.references));
    ONS_TRY(add_surveyed(s, model));
    if (replaced)
        return note_replaced(s, &model.references);
    if (model.references.reading == ONS_UNJUDGED_MODEL)
        note_doubt(s);
    return model.references.reading == ONS_NO_MODEL
               ? ONNXSIZE_OK
               : note_neighbour(s, place, (uint32_t)s->survey->models.count - 1);
}

/* ---- Going through a folder ----------------------------------------------------------------- */

/* The place, with its path in `s->model`, of a file in the stage that is called `stage`. */
static onnxsize_status look_in_stage(surveyor *s, const char *stage, const char *file,
                                     ons_file_place *place)
{
    ons_path_join(&s->model, s->folder.text, stage);
    ons_path_add(&s->model, ons_text_of("/"));
    place->path = ons_path_add(&s->model, ons_text_of(file));
    return ons_place_look(s->job, place);
}

/* A stage counts from when its files are whole until its new model has left it. Before that its
 * save has the last survey still ahead of it, and if it is killed the stage is thrown away. */
static onnxsize_status survey_stage(surveyor *s, const char *name, bool own)
{
    ons_file_place place;
    const onnxsize_status status = look_in_stage(s, name, ONS_STAGE_NAMES, &place);
    if (status == ONNXSIZE_ERROR_IO && ons_is_unreachable(s->job->error->code))
        return ONNXSIZE_OK; /* it is another user's, in a folder where we may not replace theirs */
    if (status != ONNXSIZE_OK || place.entry.kind == ONS_ABSENT)
        return status;
    ONS_TRY(look_in_stage(s, name, ONS_STAGE_NEW "0", &place));
    if (place.entry.kind == ONS_ABSENT)
        return ONNXSIZE_OK;
    ONS_TRY(survey_model(s, &place, true, own));
    ONS_TRY(look_in_stage(s, name, ONS_STAGE_OLD "0", &place));
    return survey_model(s, &place, true, own);
}

/* A link to the replaced model will lead to the new one. */
static onnxsize_status leads_to_replaced(surveyor *s, const ons_file_place *start, bool *leads)
{
    ons_file_place place = place_to_follow(s, *start);
    for (int links = 0; links < MOST_LINKS; links++) {
        *leads = ons_is_same_place(&place, &s->replaced);
        if (*leads || place.entry.kind != ONS_LINK)
            break;
        ONS_TRY(ons_place_follow(s->job, &s->link, &place));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status survey_entry(surveyor *s, const char *name)
{
    ons_path_join(&s->model, s->folder.text, name);
    if (name[0] == '.' && ons_name_ends_with(name, ONS_STAGE_SUFFIX))
        return survey_stage(s, name, !strcmp(s->model.text, s->own_stage.text));
    ons_file_place place;
    ONS_TRY(ons_place_find(s->job, s->folder.text, &s->model, &place));
    /* Weights can look like a very long message, so what is known to be data is left unread. */
    if (ons_is_named_like_data(name) &&
        (ons_survey_uses(s->survey, &place) || ons_survey_was_used(s->survey, &place)))
        return ONNXSIZE_OK;
    bool replaced = false;
    ONS_TRY(leads_to_replaced(s, &place, &replaced));
    return replaced ? ONNXSIZE_OK : survey_model(s, &place, false, false);
}

static int collect_name(void *user, const char *name)
{
    surveyor *s = user;
    if (!ons_model_mark(name))
        return 0;
    const char *copy = ons_arena_copy(s->job->heap, &s->survey->arena, name, strlen(name));
    if (!copy || !ONS_RESERVE(s->job->heap, s->names, 1))
        return ENOMEM;
    s->names.items[s->names.count++] = copy;
    return 0;
}

/* Data comes last, when the models that use it are known. */
static int models_first(const void *first, const void *second)
{
    const char *a = *(const char *const *)first;
    const char *b = *(const char *const *)second;
    const int order = ons_is_named_like_data(a) - ons_is_named_like_data(b);
    return order ? order : strcmp(a, b);
}

/* A folder that we may not list could hold any model. That is worth a word only at the destination:
 * many folders above, such as /home, are closed to everyone, and a sandbox may hide them. */
static onnxsize_status survey_closed_folder(surveyor *s, int code)
{
    const char *folder = s->folder.text;
    const bool above =
        ons_path_is_under(s->scope->folder, folder) && strcmp(s->scope->folder, folder) != 0;
    if (code == ENOMEM)
        return ONS_NO_MEMORY(s->job->error);
    if (code == ENOENT || code == ENOTDIR || (above && ons_is_hidden_from_us(code)))
        return ONNXSIZE_OK;
    if (!ons_is_unreachable(code))
        return ons_path_status(code, "list", folder, s->job->error);
    ONS_TRY(add_surveyed(
        s, (ons_surveyed){.path = folder, .references = {.reading = ONS_UNJUDGED_MODEL}}));
    note_doubt(s);
    return ONNXSIZE_OK;
}

static onnxsize_status survey_folder(surveyor *s, ons_text folder)
{
    if (!ons_map_add(s->job->heap, &s->survey->folders, 0, folder))
        return ONS_NO_MEMORY(s->job->error);
    s->names.count = 0;
    const int code = ons_sys_list(ons_path_set(&s->folder, folder), collect_name, s);
    if (code)
        return survey_closed_folder(s, code);
    if (s->names.count)
        qsort((void *)s->names.items, s->names.count, sizeof *s->names.items, models_first);
    for (size_t i = 0; i < s->names.count; i++)
        ONS_TRY(survey_entry(s, s->names.items[i]));
    return ONNXSIZE_OK;
}

/* Surveys a folder and those above it, as far as they are new. */
static onnxsize_status survey_upwards(surveyor *s, ons_text folder)
{
    for (; folder.size && !ons_map_find(&s->survey->folders, 0, folder);
         folder = folder_above(folder))
        ONS_TRY(survey_folder(s, folder));
    return ONNXSIZE_OK;
}

static onnxsize_status survey_above_places(surveyor *s, const ons_places *places)
{
    for (size_t i = 0; places && i < places->count; i++)
        ONS_TRY(survey_upwards(s, ons_folder_part(ons_text_of(places->items[i].path))));
    return ONNXSIZE_OK;
}

static onnxsize_status survey_scope(surveyor *s)
{
    const ons_survey_scope *scope = s->scope;
    s->own_stage.text[0] = '\0';
    if (scope->name) {
        ons_stage_of(&s->own_stage, ons_path_join(&s->model, scope->folder, scope->name));
        ONS_TRY(ons_place_find(s->job, scope->folder, &s->model, &s->replaced));
        ONS_TRY(ons_place_keep(s->job, &s->survey->arena, &s->replaced));
        ONS_TRY(survey_model(s, &s->replaced, false, true));
    }
    ONS_TRY(survey_upwards(s, ons_text_of(scope->folder)));
    ONS_TRY(survey_above_places(s, &s->survey->old_files));
    return survey_above_places(s, scope->places);
}

onnxsize_status ons_survey_take(const ons_job *job, const ons_survey_scope *scope,
                                const ons_survey *earlier, ons_survey *survey)
{
    surveyor *s = ons_allocate_zeroed(job->heap, 1, sizeof *s);
    if (!s)
        return ONS_NO_MEMORY(job->error);
    s->job = job;
    s->scope = scope;
    s->earlier = earlier;
    s->survey = survey;
    const onnxsize_status status = survey_scope(s);
    ons_free(job->heap, (void *)s->names.items);
    ons_free(job->heap, s);
    return status;
}

void ons_survey_free(const ons_job *job, ons_survey *survey)
{
    ons_free(job->heap, survey->models.items);
    ons_free(job->heap, survey->uses.items);
    ons_free(job->heap, survey->old_files.items);
    ons_map_free(job->heap, &survey->old_places);
    ons_map_free(job->heap, &survey->places);
    ons_map_free(job->heap, &survey->paths);
    ons_map_free(job->heap, &survey->folders);
    ons_arena_free(job->heap, &survey->arena);
    *survey = (ons_survey){0};
}
