/* What a file that tensors may lie in is, by its content. Only bare data is ever pruned. */
#ifndef ONS_FILES_FILE_SORT_H
#define ONS_FILES_FILE_SORT_H

#include "files/place.h"

typedef enum ons_file_sort {
    ONS_BARE_DATA,
    ONS_OUR_SAFETENSORS, /* padded as only a save pads one */
    ONS_OTHER_SAFETENSORS,
    ONS_OTHER_FILE /* a model, a checkpoint of another format, or one that we may not read */
} ons_file_sort;

/* The place leads to a regular file. */
onnxsize_status ons_sort_file(const ons_job *job, const ons_file_place *place, ons_file_sort *sort);

/* The same, but quicker: it tells only safetensors files from the rest. */
onnxsize_status ons_is_safetensors_file(const ons_job *job, const ons_file_place *place, bool *is);

#endif
