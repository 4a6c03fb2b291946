/* The model handle: an index, the caller's edits to its tensors, and the resolver of its data
 * files. Only this folder writes it. A finished plan reads only the index and the resolver. */
#ifndef ONS_MODEL_MODEL_H
#define ONS_MODEL_MODEL_H

#include "index/records.h"

/* How data files are opened. */
typedef struct ons_resolver {
    onnxsize_resolve_fn resolve; /* NULL if there is no way */
    onnxsize_close_fn close;
    void *user;
    /* Set in the library's own resolver, whose `user` the model frees. NULL in a caller's. */
    void (*free)(const onnxsize_allocator *heap, void *user);
    bool any_location; /* the resolver itself decides how far a location may lead */
    bool thread_safe;
} ons_resolver;

struct onnxsize_model {
    onnxsize_allocator heap;
    /* The tensors as they are now, with added ones last. Until the first edit these are the
     * index's own, and `capacity` is 0. */
    ons_tensors tensors;
    uint64_t tensor_bytes;
    ons_index index;
    ons_resolver resolver;
    void *source_owner;
    void (*free_source)(const onnxsize_allocator *heap, void *owner);

    ons_arena added_names;
    ons_map names; /* to tensor; filled on first use, up to `named` */
    size_t named;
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

/* Replaces the resolver, and frees the last one. */
void ons_model_set_resolver(onnxsize_model *model, const ons_resolver *resolver);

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
