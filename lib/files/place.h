/* A place is an entry of a folder, whether or not anything is there. A rename changes one place,
 * and no other hard link or file behind a link, so places are what saves and models contend for. */
#ifndef ONS_FILES_PLACE_H
#define ONS_FILES_PLACE_H

#include "base/map.h"
#include "files/job.h"
#include "platform/path.h"

typedef struct ons_file_place {
    const char *path; /* absolute, with links followed in all but the last part */
    ons_stat entry;   /* what is there, which may be a link */
    ons_stat file;    /* what that leads to */
} ons_file_place;

typedef ONS_ARRAY(ons_file_place) ons_places;

/* Fills in `entry` and `file` for the place's path, as they are now. */
onnxsize_status ons_place_look(const ons_job *job, ons_file_place *place);

/* The place of `path`, whose text it rewrites and borrows. `folder` is a real path, which saves
 * work if `path` lies directly in it. A path that this user cannot follow leads to nothing. */
onnxsize_status ons_place_find(const ons_job *job, const char *folder, ons_path *path,
                               ons_file_place *place);

/* The same for a location as it is `spelled` in a model in `folder`. Its path goes into `path`. */
onnxsize_status ons_place_locate(const ons_job *job, const char *folder, const char *spelled,
                                 ons_path *path, ons_file_place *place);

/* Moves on from a link, whose path is the text of `path`, to the place that it names. */
onnxsize_status ons_place_follow(const ons_job *job, ons_path *path, ons_file_place *place);

/* Gives the place a copy of its path, in `arena`. */
onnxsize_status ons_place_keep(const ons_job *job, ons_arena *arena, ons_file_place *place);

/* Whether two places that hold something are one, under any spelling. */
bool ons_is_same_place(const ons_file_place *a, const ons_file_place *b);

/* A map of places. Names that differ only in letter case are one key unless the file system shows
 * that they are two. ons_places_add gives NULL, and sets the job's error, if memory runs out. */
ons_map_entry *ons_places_find(const ons_map *map, const ons_file_place *place);
ons_map_entry *ons_places_add(const ons_job *job, ons_map *map, const ons_file_place *place);

/* The key of a file, whatever its place. */
static inline ons_text ons_identity_key(const ons_stat *file)
{
    return (ons_text){(const char *)file->identity, sizeof file->identity};
}

/* The folder of an absolute path, without the slash after it unless it is a root. */
ons_text ons_folder_part(ons_text path);

#endif
