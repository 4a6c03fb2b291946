/* Where a writer's files go: the caller's sink, or a stage. The writer decides every name and
 * offset, and a store only keeps bytes. Outputs are numbered as in a plan, so the first data file
 * is 1. After a failure of any function but `name_is_free`, only `free` is called. */
#ifndef ONS_WRITER_STORE_H
#define ONS_WRITER_STORE_H

#include "data/payload.h"
#include "plan/plan.h"

typedef struct ons_store {
    /* Whether a data file may take this default name. NULL if every name is free. */
    onnxsize_status (*name_is_free)(void *user, const char *name, bool *free,
                                    onnxsize_error *error);
    /* Starts the next output, or refuses its name, which lasts as long as the writer. Without a
     * `locate` callback, earlier outputs get no more bytes until the commit. */
    onnxsize_status (*begin)(void *user, uint32_t output, const char *name, onnxsize_error *error);
    /* Appends to an output, which has `offset` bytes so far. */
    onnxsize_status (*write)(void *user, uint32_t output, uint64_t offset, const void *bytes,
                             size_t size, onnxsize_error *error);
    /* Likewise appends all of a large payload, which needs no acquiring, and reports progress,
     * counting on from `done`. Each thread pushes ranges of it with ons_payload_push. NULL if
     * it is to go through `write`. */
    onnxsize_status (*write_payload)(void *user, uint32_t output, uint64_t offset,
                                     const ons_payload *payload, bool thread_safe, uint64_t done,
                                     onnxsize_error *error);
    /* Reads back what was written, on any thread, until `commit` returns. Gives 0 or an errno
     * value, and lowers `*size` as an onnxsize_read_fn does. NULL if that is impossible. */
    int32_t (*read)(void *user, uint32_t output, uint64_t offset, void *buffer, size_t *size);
    /* Saves a plan, whose first data files are the outputs that were begun. Of each output it
     * pushes the bytes from `written` on: the plan cannot give those before. */
    onnxsize_status (*commit)(void *user, const onnxsize_plan *plan, onnxsize_error *error);
    /* Before a commit, this abandons what was written. */
    void (*free)(void *user);
    void *user;
} ons_store;

/* Checks the caller's options, and refuses those that a writer cannot honour. `name`, unless it is
 * NULL, is the model file's. Call it before making a store. */
onnxsize_status ons_writer_options_in(onnxsize_plan_options *plan_options,
                                      onnxsize_write_options *write_options,
                                      const onnxsize_plan_options *their_plan_options,
                                      const onnxsize_write_options *their_write_options,
                                      const char *name, const char *call, onnxsize_error *error);

/* A writer with those options, whose texts it copies. It takes the store over, even if it fails. */
onnxsize_status ons_writer_create(const ons_store *store, const onnxsize_plan_options *plan_options,
                                  const onnxsize_write_options *write_options,
                                  onnxsize_writer **writer, onnxsize_error *error);

#endif
