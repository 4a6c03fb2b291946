/* The names of data files: inside the model's folder, fit for every file system, and distinct from
 * each other and from the files that the model needs, even where letter case is ignored. */
#ifndef ONS_PLAN_NAMING_H
#define ONS_PLAN_NAMING_H

#include "plan/request.h"

/* The names of the data files of a model that is saved back. It keeps them while they are free. */
typedef struct ons_kept_names {
    ONS_ARRAY(const char *) names; /* of its shards, in order; none if it keeps no names */
    uint32_t *shards;              /* by tensor: the old shard that it belongs with */
} ons_kept_names;

/* What the folder that a plan is made for has to say about names of our choosing. */
typedef struct ons_folder_names {
    /* Whether an output of a finished plan could be saved under this name. */
    onnxsize_status (*can_hold)(void *user, const onnxsize_plan *plan, size_t output,
                                const char *name, bool *free, onnxsize_error *error);
    void *user;
    const ons_kept_names *kept;
} ons_folder_names;

/* Begins as `{.request = request, .needed = files}`. */
typedef struct ons_namer {
    const ons_request *request;
    const ons_needed_files *needed; /* no output may take one of their names */
    ons_outputs outputs;            /* the model, then the data files */
    ons_bytes name;                 /* the last that was made */
    ons_bytes key;
    /* Only a writer sets these three. `earlier` named the files that it has begun, with which every
     * layout starts. `name_is_free` is asked before a default name is taken. */
    const struct ons_namer *earlier;
    onnxsize_status (*name_is_free)(void *user, const char *name, bool *free,
                                    onnxsize_error *error);
    void *user;
    /* Default names come in series: "m.onnx.data" is 0, "m.onnx.2.data" is 1, and so on. */
    uint64_t first_series;
    uint64_t series;
    bool gave_up_kept_names;
    uint32_t *shard_outputs; /* by old shard: the output that has its tensors now, or 0 */
    uint32_t named_shard;    /* the old shard that `name` was last made for */
    ons_arena names;
    ons_map taken; /* names in lower case, to outputs */
} ons_namer;

/* Whether every reader can open a normalized location, given that the file is there. */
bool ons_name_is_usable(const char *name);

/* Forgets every data file but those of `earlier`, for a new layout. */
onnxsize_status ons_namer_restart(ons_namer *namer);

/* Sets `name` to the location for a tensor in this shard, and `*output` to the output that has it
 * already, or to ONS_NONE. */
onnxsize_status ons_namer_name(ons_namer *namer, size_t tensor, uint64_t shard, uint32_t *output);

/* Adds an output for the name that was last made. */
onnxsize_status ons_namer_add(ons_namer *namer, uint32_t *output);

/* Whether tensors of one shard can have different names. */
bool ons_namer_names_each_tensor(const ons_namer *namer);

/* `plan` is finished, and has the names of the last layout. Sets `*settled` if they can stay. If
 * not, the next layout gets names that the destination has found free. */
onnxsize_status ons_namer_settle(ons_namer *namer, const onnxsize_plan *plan, bool *settled);

void ons_namer_free(ons_namer *namer);

#endif
