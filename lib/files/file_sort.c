/* Telling bare data from files that have a format of their own. */
#include "files/file_sort.h"

#include "disk/file.h"
#include "files/references.h"
#include "wire/cursor.h"
#include "wire/signatures.h"

#define METADATA_START "{\"__metadata__\""
#define OUR_PADDING                                                                                \
    "        " /* the safetensors package pads to 8 bytes, with 7 spaces at most                   \
                */

enum { HEADER_LENGTH_BYTES = 8, OUR_HEADER_UNIT = 64 };

static onnxsize_status sort_by_header(const onnxsize_source *file, ons_file_sort *sort,
                                      onnxsize_error *error)
{
    char head[HEADER_LENGTH_BYTES + sizeof METADATA_START] = {0};
    const size_t size = ons_clamp(file->size, sizeof head - 1);
    *sort = ONS_BARE_DATA;
    ONS_TRY(ons_source_read(file, 0, head, size, error));
    const uint64_t data = ons_safetensors_data_start((ons_view){(const uint8_t *)head, size});
    if (data < ONS_SAFETENSORS_HEAD || data > file->size)
        return ONNXSIZE_OK;
    char end[sizeof OUR_PADDING] = {0};
    ONS_TRY(ons_source_read(file, data - strlen(OUR_PADDING), end, strlen(OUR_PADDING), error));
    const bool ours = data % OUR_HEADER_UNIT == 0 && !strcmp(end, OUR_PADDING) &&
                      strcmp(head + HEADER_LENGTH_BYTES, METADATA_START) != 0;
    *sort = ours ? ONS_OUR_SAFETENSORS : ONS_OTHER_SAFETENSORS;
    return ONNXSIZE_OK;
}

static onnxsize_status sort_by_start(const ons_job *job, const ons_file_place *place,
                                     ons_file_sort *sort)
{
    onnxsize_source file = {0};
    ons_signature signature = {NULL, false};
    onnxsize_status status = ons_disk_open(job->heap, place->path, place->path, &file, job->error);
    if (status == ONNXSIZE_OK)
        status = sort_by_header(&file, sort, job->error);
    if (status == ONNXSIZE_OK && *sort == ONS_BARE_DATA && file.size)
        status = ons_signature_of(&file, &signature, job->error);
    ons_disk_close(&file);
    const bool closed = status == ONNXSIZE_ERROR_IO && job->error->code == EACCES;
    /* A file that vanishes or changes just now is being saved by someone else. */
    const bool busy = status == ONNXSIZE_ERROR_NOT_FOUND || status == ONNXSIZE_ERROR_REFUSED;
    if (signature.certain || closed || busy)
        *sort = ONS_OTHER_FILE;
    return closed || busy ? ONNXSIZE_OK : status;
}

onnxsize_status ons_is_safetensors_file(const ons_job *job, const ons_file_place *place, bool *is)
{
    ons_file_sort sort = ONS_BARE_DATA;
    ONS_TRY(sort_by_start(job, place, &sort));
    *is = sort == ONS_OUR_SAFETENSORS || sort == ONS_OTHER_SAFETENSORS;
    return ONNXSIZE_OK;
}

onnxsize_status ons_sort_file(const ons_job *job, const ons_file_place *place, ons_file_sort *sort)
{
    const char *name = ons_path_name(place->path);
    ONS_TRY(sort_by_start(job, place, sort));
    if (*sort != ONS_BARE_DATA)
        return ONNXSIZE_OK;
    ons_arena arena = {0};
    ons_references found = {.reading = ONS_NO_MODEL};
    const onnxsize_status status = ons_references_read(job, place->path, NULL, &arena, &found);
    ons_arena_free(job->heap, &arena);
    /* A damaged model or checkpoint may still be worth more than data. */
    if (found.reading != ONS_NO_MODEL || ons_name_ends_with(name, ".onnx") ||
        ons_name_ends_with(name, ".safetensors"))
        *sort = ONS_OTHER_FILE;
    return status;
}
