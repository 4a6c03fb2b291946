/* The names of the public constants. */
#include "onnxsize.h"

#include <string.h>

#include "base/arith.h"
#include "schema/types.h"

/* Each list is in the order of its constants, and ends with an empty name. Element types have
 * their names in their own table. */
static const char *const name_lists[] = {
    /* NOLINTNEXTLINE(bugprone-suspicious-missing-comma) */
    [ONNXSIZE_NAMES_STATUS] = "ok\0argument\0memory\0io\0callback\0cancelled\0format\0truncated\0"
                              "too_large\0limit\0not_found\0ambiguous\0no_data\0refused\0"
                              "interrupted\0",
    [ONNXSIZE_NAMES_KIND] = "initializer\0input_initializer\0constant\0other\0",
    [ONNXSIZE_NAMES_STORAGE] = "missing\0raw\0typed\0external\0memory\0bound\0unclear\0",
    [ONNXSIZE_NAMES_PLACEMENT] = "inline\0external\0memory\0",
    [ONNXSIZE_NAMES_REASON] = "single_file\0below_threshold\0threshold\0to_fit\0last_resort\0"
                              "caller\0kept_reference\0not_loaded\0shape_operand\0small_integers\0"
                              "sparse_indices\0attribute\0strings\0empty\0opaque\0too_deep\0tiny\0"
                              "like_operand\0target\0referred\0",
    [ONNXSIZE_NAMES_SEVERITY] = "warning\0error\0",
    [ONNXSIZE_NAMES_FILE] = "data\0model\0side\0",
    [ONNXSIZE_NAMES_TARGET] = "default\0web\0buffers\0",
    [ONNXSIZE_NAMES_DIFFERENCE] = "only_a\0only_b\0type\0shape\0bytes\0",
};

const char *onnxsize_name(int32_t names, int32_t value)
{
    if (names == ONNXSIZE_NAMES_TYPE)
        return ons_type_known_name(value);
    if ((uint32_t)names >= ONS_LENGTH(name_lists) || value < 0)
        return NULL;
    const char *name = name_lists[names];
    for (; value && *name; value--)
        name += strlen(name) + 1;
    return *name ? name : NULL;
}
