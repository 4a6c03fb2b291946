/* Where a tensor's raw bytes can be used without a copy: in memory, or in a mapped file. */
#ifndef ONS_MODEL_IN_PLACE_H
#define ONS_MODEL_IN_PLACE_H

#include "model/origin.h"

/* Sets `*data` to where the bytes of a raw origin lie, for as long as the origin's model lives. It
 * is NULL if they can only be read: they are behind a callback, their file cannot be mapped, or
 * they lie past its end, which reading then reports. */
onnxsize_status ons_find_in_place(const ons_origin *origin, const uint8_t **data,
                                  onnxsize_error *error);

#endif
