/* Beside a model NAME, its stage is .NAME.onnxsize-save. */
#include "disk/stage_path.h"

#include "base/arith.h"

/* The stage's name must fit wherever the model's does, even in eCryptfs's 143 bytes. Models whose
 * names begin with the same LONGEST_STEM bytes share a stage, so their saves take turns. */
enum { LONGEST_STEM = 120 };

const char *ons_stage_of(ons_path *stage, const char *model)
{
    const char *name = ons_path_name(model);
    size_t size = ons_clamp(strlen(name), LONGEST_STEM);
    while (size && ((uint8_t)name[size] & 0xc0) == 0x80) /* do not cut a UTF-8 character */
        size--;
    ons_path_set(stage, (ons_text){model, (size_t)(name - model)});
    ons_path_add(stage, ons_text_of("."));
    ons_path_add(stage, (ons_text){name, size});
    return ons_path_add(stage, ons_text_of(ONS_STAGE_SUFFIX));
}
