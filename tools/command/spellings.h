/* The options' names in the library's messages. */
#ifndef COMMAND_SPELLINGS_H
#define COMMAND_SPELLINGS_H

#include <onnxsize.h>

static const onnxsize_spelling spellings[] = {
    {"location", "--location"},
    {"shard_size", "--shard-size"},
    {"align", "--align"},
    {"threshold", "--threshold"},
    {"limit", "--limit"},
    {"external", "--external"},
    {"target", "--target"},
    {"share", "--share"},
    {"max_tensors", "--max-tensors"},
    {"max_depth", "--max-depth"},
    {"max_location", "--max-location"},
    {"ONNXSIZE_PLAN_LAST_RESORT", "--last-resort"},
    {"ONNXSIZE_PLAN_KEEP_REFS", "--keep-refs"},
    {"ONNXSIZE_PLAN_DEDUP", "--dedup"},
    {"ONNXSIZE_PLAN_FILE_PER_TENSOR", "--file-per-tensor"},
    {"ONNXSIZE_PLAN_NO_COPY", "--no-copy"},
    {"ONNXSIZE_WRITE_FORCE", "--force"},
    {"ONNXSIZE_WRITE_DIRECT", "--direct"},
    {"ONNXSIZE_WRITE_PRUNE", "--prune"},
    {"onnxsize_model_set_folder", "--data"},
    {"onnxsize_model_set_folder's `allowed`", "--allow-folder"},
    {NULL, NULL},
};

#endif
