/* Finishing a killed save, by taking its stage and giving it up again. */
#include "files/stage.h"

typedef struct recovery {
    ons_stage stage;
    ons_path folder;
    onnxsize_error error;
} recovery;

static onnxsize_status recover(recovery *r, const char *path)
{
    static const onnxsize_write_options quiet = {0};
    const char *name = ons_path_name(path);
    ons_stat found;
    ONS_TRY(ons_path_examine(ons_stage_path(&r->folder, path), false, &found, &r->error));
    if (found.kind == ONS_ABSENT)
        return ONNXSIZE_OK;
    ONS_TRY(ons_path_real_folder(ons_path_folder(&r->stage.outside, path), &r->folder, &r->error));
    r->stage.options = &quiet;
    ons_stage_init(&r->stage, r->folder.text, name);
    const onnxsize_status status = ons_stage_begin(&r->stage, name, 0);
    const bool running = status == ONNXSIZE_ERROR_REFUSED && r->stage.lock.file == ONS_CLOSED;
    (void)ons_stage_end(&r->stage);
    return running ? ONNXSIZE_OK : status;
}

onnxsize_status onnxsize_recover(const char *path, const onnxsize_allocator *allocator,
                                 onnxsize_error *error)
{
    if (!path)
        return ONS_NULL_ARGUMENT(error);
    const onnxsize_allocator heap = ons_heap(allocator);
    recovery *r = ons_allocate_zeroed(&heap, 1, sizeof *r);
    if (!r)
        return ONS_NO_MEMORY(error);
    r->stage.heap = &heap;
    r->stage.error = &r->error;
    const onnxsize_status status = recover(r, path);
    if (status != ONNXSIZE_OK && error)
        *error = r->error;
    ons_free(&heap, r->stage.files.items);
    ons_free(&heap, r);
    return status;
}
