/* The model handle: an index, the caller's edits to its tensors, and the way to its data files.
 * Only this folder writes it. A finished plan has its own copy of the tensors. */
#ifndef ONS_MODEL_MODEL_H
#define ONS_MODEL_MODEL_H

#include "index/records.h"
#include "model/folder_calls.h"
#include "model/loans.h"

/* The terms, for ons_model_spell, of the two arguments of onnxsize_model_set_folder. */
#define ONS_TERM_FOLDER "onnxsize_model_set_folder"
#define ONS_TERM_ALLOWED "onnxsize_model_set_folder's `allowed`"

/* The caller's way to open data files. */
typedef struct ons_resolver {
    onnxsize_resolve_fn resolve; /* NULL if there is none, or the model has a folder */
    onnxsize_close_fn close;
    void *user;
    bool thread_safe; /* the model's files may be opened and read on several threads at once */
} ons_resolver;

/* File number `file` of another model. */
typedef struct ons_lent_file {
    const onnxsize_model *model;
    uint32_t file;
} ons_lent_file;

struct onnxsize_model {
    onnxsize_allocator heap;
    /* The tensors as they are now, with added ones last. Until the first edit this points to the
     * index's array, and its `capacity` is 0 because the model owns none of it. */
    ons_tensors tensors;
    uint64_t tensor_bytes;
    ons_index index;
    ons_resolver resolver;
    ons_folder *folder;        /* or NULL */
    ons_lent_file *lent_files; /* for each file, who lends it, or zeros; NULL if none is lent */
    void *source_owner;        /* the file or the builder's bytes, if the model must free them */
    void (*free_source)(const onnxsize_allocator *heap, void *owner);
    ons_loans loans;

    ons_arena added_names;
    ons_map names; /* from a name to its tensor; filled when a name is first looked up */
    size_t named;  /* how many of the tensors are in `names` */
};

/* The index's frames, and one for each added tensor. */
static inline size_t ons_model_frame_count(const onnxsize_model *model)
{
    return model->index.frames.count + (model->tensors.count - model->index.tensors.count);
}

/* What the model's caller calls an option, for a message. */
static inline const char *ons_model_spell(const onnxsize_model *model, const char *term)
{
    return ons_spell(model->index.options.spellings, term);
}

/* Makes the model open its files from `folder`, and free that folder in the end. */
void ons_model_take_folder(onnxsize_model *model, ons_folder *folder);

/* Has the model call `free_source` when it is freed. */
static inline void ons_model_own_source(onnxsize_model *model, void *owner,
                                        void (*free_source)(const onnxsize_allocator *heap,
                                                            void *owner))
{
    model->source_owner = owner;
    model->free_source = free_source;
}

/* For the builder, before it gives its model out: binds a tensor of a known type to contiguous
 * little-endian memory. It checks nothing, and writes the record in place, even the index's own, so
 * that neither the model nor its plans need a copy of every record. */
void ons_model_set_pointer(onnxsize_model *model, size_t index, const void *data);

/* The public view of a tensor. */
onnxsize_tensor ons_tensor_describe(const onnxsize_model *model, const ons_tensor *tensor,
                                    size_t index);

#endif
