/* Hugging Face's cache, in which every file of a model is a link:
 *
 *     CACHE/models--ORG--NAME/snapshots/REVISION/model.onnx   a link to
 *     CACHE/models--ORG--NAME/blobs/ETAG                      a file, or a link to
 *     CACHE/blobs/XX/HASH                                     a file that repositories share
 */
#ifndef ONS_DISK_HUB_CACHE_H
#define ONS_DISK_HUB_CACHE_H

#include "base/error.h"
#include "base/map.h"

/* If the real path `folder` lies in a snapshot, adds to `blobs` the real path of each blob of that
 * one repository. A link that leads anywhere but to a shared blob is left out. */
onnxsize_status ons_hub_cache_blobs(const onnxsize_allocator *heap, const char *folder,
                                    ons_map *blobs, onnxsize_error *error);

#endif
