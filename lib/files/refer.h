/* NO_COPY and `share`: finds a tensor's raw bytes in a file that the new model's readers can reach.
 * Such a file lies under the destination's folder, has one link, and is not replaced by the save.
 */
#ifndef ONS_FILES_REFER_H
#define ONS_FILES_REFER_H

#include "plan/request.h"

typedef struct ons_referrer ons_referrer;

/* Opens the models to share with, and sets the `refer` hook of `destination`. `folder` is a real
 * path. All three are borrowed. Free the referrer whether or not this succeeds. */
onnxsize_status ons_referrer_create(const onnxsize_model *model,
                                    const onnxsize_plan_options *options, const char *folder,
                                    ons_destination *destination, ons_referrer **referrer,
                                    onnxsize_error *error);
void ons_referrer_free(ons_referrer *referrer);

#endif
