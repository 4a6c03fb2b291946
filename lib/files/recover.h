/* Finishing a killed save, with the same care for other models as a save takes. */
#ifndef ONS_FILES_RECOVER_H
#define ONS_FILES_RECOVER_H

#include "files/stage.h"

/* Takes the stage, finishes what a killed save left there, and empties it. */
onnxsize_status ons_stage_begin(const ons_job *job, ons_stage *stage, const char *name);

#endif
