/* Finding leftovers by the survey, and reporting or removing them. */
#include "files/leftovers.h"

#include "files/file_sort.h"

typedef struct leftover_search {
    const ons_job *job;
    const char *folder;
    const ons_survey *survey;
    const ons_inputs *inputs;
    ons_map written; /* the places of the new files, as they are now */
    /* Of the leftovers that stay: */
    const char *first;
    const char *why; /* the first cannot be pruned, or NULL */
    uint64_t count;
    uint64_t bytes;
} leftover_search;

static onnxsize_status consider_old_file(leftover_search *search, ons_file_place place,
                                         ons_places *doomed)
{
    const ons_job *job = search->job;
    if (place.file.kind != ONS_REGULAR)
        return ONNXSIZE_OK;
    ONS_TRY(ons_place_look(job, &place));
    const ons_claim claim = ons_claim_on(search->inputs, &place.file);
    const bool in_hand = claim == ONS_BOUND_FILE || claim == ONS_HELD_DATA;
    if (place.file.kind != ONS_REGULAR || ons_places_find(&search->written, &place) ||
        ons_survey_uses(search->survey, &place) ||
        !(in_hand || claim == ONS_UNCLAIMED || claim == ONS_REPLACED_DATA))
        return ONNXSIZE_OK;
    ons_file_sort sort = ONS_OTHER_FILE;
    ONS_TRY(ons_sort_file(job, &place, &sort));
    if (sort != ONS_BARE_DATA)
        return ONNXSIZE_OK;
    const char *why = in_hand ? "the source, which is in memory, still reads it"
                      : ons_survey_doubt(search->survey, &place)
                          ? "a model that cannot be read may use it"
                          : NULL;
    if (!why && ons_job_has(job, ONNXSIZE_WRITE_PRUNE)) {
        if (!ONS_RESERVE(job->heap, *doomed, 1))
            return ONS_NO_MEMORY(job->error);
        doomed->items[doomed->count++] = place;
        return ONNXSIZE_OK;
    }
    if (!search->count++) {
        search->first = ons_name_from(search->folder, place.path);
        search->why = why;
    }
    search->bytes += place.file.size;
    return ONNXSIZE_OK;
}

static onnxsize_status warn_of_leftovers(const leftover_search *search)
{
    const ons_job *job = search->job;
    const bool several = search->count > 1;
    return ONS_JOB_WARN(
        job, "the replaced model used %s%s%s%s (%s bytes), and the new one does not; %s%s",
        ONS_PATH(search->first), several ? " and " : "",
        several ? ONS_COUNT(search->count - 1) : "", several ? " more" : "",
        ONS_COUNT(search->bytes),
        search->why ? "it stays, since " : "to delete such leftovers, save with ",
        search->why ? search->why : ons_job_spell(job, "ONNXSIZE_WRITE_PRUNE"));
}

static onnxsize_status search_old_files(leftover_search *search, const ons_changes *changes,
                                        const ons_places *old_files, ons_places *doomed)
{
    for (size_t i = 0; i < changes->files.count; i++) {
        ons_file_place place = changes->files.items[i].place;
        ONS_TRY(ons_place_look(search->job, &place));
        if (!ons_places_add(search->job, &search->written, &place))
            return ONNXSIZE_ERROR_MEMORY;
    }
    for (size_t i = 0; i < old_files->count; i++)
        ONS_TRY(consider_old_file(search, old_files->items[i], doomed));
    return search->count ? warn_of_leftovers(search) : ONNXSIZE_OK;
}

onnxsize_status ons_find_leftovers(const ons_job *job, const char *folder, const ons_survey *survey,
                                   const ons_changes *changes, const ons_places *old_files,
                                   ons_places *doomed)
{
    if (!old_files->count || !(job->options.report || ons_job_has(job, ONNXSIZE_WRITE_PRUNE)))
        return ONNXSIZE_OK;
    leftover_search search = {
        .job = job, .folder = folder, .survey = survey, .inputs = &changes->inputs};
    const onnxsize_status status = search_old_files(&search, changes, old_files, doomed);
    ons_map_free(job->heap, &search.written);
    return status;
}

void ons_prune(const ons_job *job, const ons_places *doomed)
{
    bool warned = false;
    for (size_t i = 0; i < doomed->count; i++) {
        const int code = ons_sys_remove(doomed->items[i].path);
        if (!code || code == ENOENT || warned)
            continue;
        warned = true;
        (void)ONS_JOB_WARN(job, "the model is saved, but the leftover %s could not be removed: %s",
                           ONS_PATH(doomed->items[i].path), strerror(code));
    }
}
