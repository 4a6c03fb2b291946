/* Structs that begin with their own size, and so can be shorter or longer than this release's. */
#ifndef ONS_BASE_ABI_H
#define ONS_BASE_ABI_H

#include "base/error.h"

/* Copies the caller's struct over `ours`, which holds the defaults. NULL leaves them all. A longer
 * struct is refused unless its extra bytes are all zero. Here and below, `call` is the public
 * function that was given the struct, for the message. */
#define ONS_STRUCT_IN(type, ours, theirs, call, error)                                             \
    ons_struct_in(ours, sizeof(type), theirs, #type, call, error)
onnxsize_status ons_struct_in(void *ours, size_t size, const void *theirs, const char *type,
                              const char *call, onnxsize_error *error);

/* Fills as much of the caller's struct as both sides know, and leaves its `struct_size`. Use it in
 * the public function itself, which the message names. */
#define ONS_STRUCT_OUT(type, theirs, ours, error)                                                  \
    ons_struct_out(theirs, ours, sizeof(type), #type, __func__, error)
onnxsize_status ons_struct_out(void *theirs, const void *ours, size_t size, const char *type,
                               const char *call, onnxsize_error *error);

/* Sets up the caller's struct of `their_size` bytes from the defaults. */
void ons_struct_init(void *theirs, size_t their_size, const void *defaults, size_t size);

/* The caller's write options, checked, with the defaults for what they leave out. */
onnxsize_status ons_write_options_in(onnxsize_write_options *ours,
                                     const onnxsize_write_options *theirs, const char *call,
                                     onnxsize_error *error);

/* The caller's source, checked. */
onnxsize_status ons_source_in(onnxsize_source *ours, const onnxsize_source *theirs,
                              const char *call, onnxsize_error *error);

/* Fails if `valid` is false, naming the option. */
onnxsize_status ons_check_option(bool valid, const char *name, onnxsize_error *error);

#endif
