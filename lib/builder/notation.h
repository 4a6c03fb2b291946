/* Types written as text, such as "seq(float[N,3])".
 *
 *     type    = tensor | sparse_tensor(tensor) | seq(type) | optional(type) | map(element,type)
 *     tensor  = element | element[] | element[dim,dim...]
 *     element = a name from onnxsize_name, or the number of a type
 *     dim     = an integer | ? | a symbol | "a symbol, with \" and \\ as escapes"
 *
 * Spaces around any of these are ignored. A bare symbol may hold commas inside parentheses, as in
 * Max(1, n). */
#ifndef ONS_BUILDER_NOTATION_H
#define ONS_BUILDER_NOTATION_H

#include "base/error.h"
#include "builder/draft.h"

/* Adds a TypeProto as a field of the innermost message. */
onnxsize_status ons_draft_type(ons_draft *draft, uint32_t field, const char *text,
                               onnxsize_error *error);

#endif
