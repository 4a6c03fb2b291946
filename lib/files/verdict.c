/* Comparing an old file with a new one, in the ranges that other models use. */
#include "files/verdict.h"

#include "disk/file.h"
#include "wire/cursor.h"

/* A comparison begins with a small block, since most files that differ do so at once. */
#define FIRST_COMPARED_BYTES (4 * ONS_KIB)
#define MOST_COMPARED_BYTES (128 * ONS_KIB)

typedef struct comparison {
    const ons_job *job;
    onnxsize_source old;
    onnxsize_source opened;        /* the new file, if it was given by its path */
    const onnxsize_source *source; /* the new bytes are here, or else in `reader` */
    onnxsize_reader *reader;
    uint64_t size; /* of the new file */
    char *blocks;
    ons_map equal; /* ranges that are known to stay the same */
} comparison;

static onnxsize_status open_comparison(comparison *c, const ons_file_place *old,
                                       const ons_new_bytes *bytes)
{
    const ons_job *job = c->job;
    ONS_TRY(ons_disk_open(job->heap, old->path, old->path, &c->old, job->error));
    if (bytes->path)
        ONS_TRY(ons_disk_open(job->heap, bytes->path, bytes->path, &c->opened, job->error));
    c->source = bytes->path ? &c->opened : bytes->source;
    if (!c->source)
        ONS_TRY(onnxsize_reader_open_output(bytes->plan, bytes->output, &c->reader, job->error));
    c->size = c->source ? c->source->size : bytes->plan->outputs.items[bytes->output].bytes;
    c->blocks = ons_allocate(job->heap, 2, MOST_COMPARED_BYTES);
    return c->blocks ? ONNXSIZE_OK : ONS_NO_MEMORY(job->error);
}

/* Bytes that we may not read, or that a plan does not have yet, count as different. */
static onnxsize_status close_comparison(comparison *c, onnxsize_status status, bool *same)
{
    const ons_job *job = c->job;
    ons_map_free(job->heap, &c->equal);
    ons_free(job->heap, c->blocks);
    onnxsize_reader_free(c->reader);
    ons_disk_close(&c->opened);
    ons_disk_close(&c->old);
    *same = *same && status == ONNXSIZE_OK;
    const bool unknown = status == ONNXSIZE_ERROR_NO_DATA || status == ONNXSIZE_ERROR_NOT_FOUND ||
                         (status == ONNXSIZE_ERROR_IO && job->error->code == EACCES);
    return unknown ? ONNXSIZE_OK : status;
}

static onnxsize_status compare_range(comparison *c, uint64_t start, uint64_t end, bool *same)
{
    onnxsize_error *error = c->job->error;
    char *ours = c->blocks;
    char *theirs = c->blocks + MOST_COMPARED_BYTES;
    *same = end <= ons_min(c->size, c->old.size);
    for (size_t most = FIRST_COMPARED_BYTES; *same && start < end; most = MOST_COMPARED_BYTES) {
        size_t size = ons_clamp(end - start, most);
        ONS_TRY(c->source ? ons_source_read(c->source, start, ours, size, error)
                          : onnxsize_reader_read(c->reader, start, ours, &size, error));
        ONS_TRY(ons_source_read(&c->old, start, theirs, size, error));
        *same = !memcmp(ours, theirs, size);
        start += size;
        if (start % ONS_MIB < size)
            ONS_TRY(ons_job_wait(c->job));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status compare_whole(comparison *c, bool *same)
{
    *same = c->size == c->old.size;
    return *same ? compare_range(c, 0, c->size, same) : ONNXSIZE_OK;
}

/* For files that are not identical. Many models can use one range, and it is read once. */
static onnxsize_status compare_reference(comparison *c, const ons_reference *reference, bool *same)
{
    *same = reference->range_count && (!reference->reads_to_end || c->size == c->old.size);
    for (size_t i = 0; *same && i < reference->range_count; i++) {
        const ons_file_range *range = &reference->ranges[i];
        const uint64_t key[] = {range->start, range->end};
        ons_map_entry *known =
            ons_map_add(c->job->heap, &c->equal, 0, (ons_text){(const char *)key, sizeof key});
        if (!known)
            return ONS_NO_MEMORY(c->job->error);
        if (known->value == ONS_NONE)
            ONS_TRY(compare_range(c, range->start, range->end, same));
        known->value = 0;
    }
    return ONNXSIZE_OK;
}

static bool can_compare(const ons_file_place *old, const ons_new_bytes *bytes)
{
    return old->file.kind == ONS_REGULAR && (bytes->path || bytes->source || bytes->plan);
}

onnxsize_status ons_place_holds(const ons_job *job, const ons_file_place *place,
                                const ons_new_bytes *bytes, bool *same)
{
    *same = false;
    if (!can_compare(place, bytes))
        return ONNXSIZE_OK;
    comparison c = {.job = job};
    onnxsize_status status = open_comparison(&c, place, bytes);
    if (status == ONNXSIZE_OK)
        status = compare_whole(&c, same);
    return close_comparison(&c, status, same);
}

/* Sets `*same` if every use keeps its bytes, and otherwise leaves `*use` at one that does not. */
static onnxsize_status compare_uses(comparison *c, const ons_survey *survey, const ons_use **use,
                                    bool *identical, bool *same)
{
    ONS_TRY(compare_whole(c, identical));
    *same = true;
    for (const ons_use *each = *use; each && *same && !*identical;
         each = ons_survey_next_use(survey, each)) {
        *use = each;
        ONS_TRY(compare_reference(c, each->reference, same));
    }
    return ONNXSIZE_OK;
}

onnxsize_status ons_judge_place(const ons_job *job, const ons_survey *survey,
                                const ons_file_place *place, const ons_file_place *old,
                                const ons_new_bytes *bytes, ons_verdict_on_place *verdict)
{
    const ons_use *use = ons_survey_uses(survey, place);
    *verdict = (ons_verdict_on_place){ONS_UNUSED, NULL};
    if (!use)
        return ONNXSIZE_OK;
    for (const ons_use *each = use; each; each = ons_survey_next_use(survey, each)) {
        const ons_surveyed *model = &survey->models.items[each->model];
        /* A model in a stage may expect other bytes than are there now. */
        *verdict =
            (ons_verdict_on_place){each->reference ? ONS_CHANGES_BYTES : ONS_REPLACES_MODEL, model};
        if (!each->reference || model->staged)
            return ONNXSIZE_OK;
    }
    if (old->file.kind == ONS_ABSENT)
        verdict->effect = ONS_FILLS_A_GAP;
    if (!can_compare(old, bytes))
        return ONNXSIZE_OK;
    comparison c = {.job = job};
    bool identical = false;
    bool same = false;
    onnxsize_status status = open_comparison(&c, old, bytes);
    if (status == ONNXSIZE_OK)
        status = compare_uses(&c, survey, &use, &identical, &same);
    ONS_TRY(close_comparison(&c, status, &same));
    verdict->model = &survey->models.items[use->model];
    /* onnx refuses a link as a data file, so the new model cannot make do with one. */
    const bool plain = place->entry.kind == ONS_REGULAR && place->entry.links == 1;
    if (same)
        verdict->effect = identical && plain ? ONS_IDENTICAL : ONS_HARMLESS;
    return ONNXSIZE_OK;
}
