/* The lock that a save holds from its last survey to its last rename, and never while it writes.
 *
 * It covers the folder of each place that the save's old or new model uses. So two saves that have
 * a file in common take turns, even if one saves in a folder above the other's: the later one's
 * survey sees the earlier one's model, or its check of its inputs sees that a file has changed.
 * Where a folder cannot be locked, the save goes on without. */
#ifndef ONS_FILES_FOLDER_LOCK_H
#define ONS_FILES_FOLDER_LOCK_H

#include "files/place.h"

typedef struct ons_locked_folder {
    const char *path;
    ons_stat stat;
    ons_handle handle;
} ons_locked_folder;

/* All zeros holds nothing. */
typedef struct ons_folder_lock {
    ONS_ARRAY(ons_locked_folder) folders;
    ons_map known; /* paths and identities that are listed */
} ons_folder_lock;

/* Waits for other saves, and lets the caller cancel. Release it whether or not this succeeds. */
onnxsize_status ons_folder_lock_take(const ons_job *job, const ons_places *places,
                                     ons_folder_lock *lock);
void ons_folder_lock_release(const ons_job *job, ons_folder_lock *lock);

#endif
