/* The names of the public constants. Element types have theirs in their own table. */
#include "onnxsize.h"

#include "base/arith.h"
#include "schema/types.h"

static const char *const status_names[] = {
    [ONNXSIZE_OK] = "ok",
    [ONNXSIZE_ERROR_ARGUMENT] = "argument",
    [ONNXSIZE_ERROR_MEMORY] = "memory",
    [ONNXSIZE_ERROR_IO] = "io",
    [ONNXSIZE_ERROR_CALLBACK] = "callback",
    [ONNXSIZE_ERROR_CANCELLED] = "cancelled",
    [ONNXSIZE_ERROR_FORMAT] = "format",
    [ONNXSIZE_ERROR_TRUNCATED] = "truncated",
    [ONNXSIZE_ERROR_TOO_LARGE] = "too_large",
    [ONNXSIZE_ERROR_LIMIT] = "limit",
    [ONNXSIZE_ERROR_NOT_FOUND] = "not_found",
    [ONNXSIZE_ERROR_AMBIGUOUS] = "ambiguous",
    [ONNXSIZE_ERROR_NO_DATA] = "no_data",
    [ONNXSIZE_ERROR_REFUSED] = "refused",
    [ONNXSIZE_ERROR_INTERRUPTED] = "interrupted",
};

static const char *const kind_names[] = {
    [ONNXSIZE_KIND_INITIALIZER] = "initializer",
    [ONNXSIZE_KIND_INPUT_INITIALIZER] = "input_initializer",
    [ONNXSIZE_KIND_CONSTANT] = "constant",
    [ONNXSIZE_KIND_OTHER] = "other",
};

static const char *const storage_names[] = {
    [ONNXSIZE_STORAGE_MISSING] = "missing", [ONNXSIZE_STORAGE_RAW] = "raw",
    [ONNXSIZE_STORAGE_TYPED] = "typed",     [ONNXSIZE_STORAGE_EXTERNAL] = "external",
    [ONNXSIZE_STORAGE_MEMORY] = "memory",   [ONNXSIZE_STORAGE_BOUND] = "bound",
    [ONNXSIZE_STORAGE_UNCLEAR] = "unclear",
};

static const char *const placement_names[] = {
    [ONNXSIZE_PLACEMENT_INLINE] = "inline",
    [ONNXSIZE_PLACEMENT_EXTERNAL] = "external",
    [ONNXSIZE_PLACEMENT_MEMORY] = "memory",
};

static const char *const reason_names[] = {
    [ONNXSIZE_REASON_SINGLE_FILE] = "single_file",
    [ONNXSIZE_REASON_BELOW_THRESHOLD] = "below_threshold",
    [ONNXSIZE_REASON_THRESHOLD] = "threshold",
    [ONNXSIZE_REASON_TO_FIT] = "to_fit",
    [ONNXSIZE_REASON_LAST_RESORT] = "last_resort",
    [ONNXSIZE_REASON_CALLER] = "caller",
    [ONNXSIZE_REASON_KEPT_REFERENCE] = "kept_reference",
    [ONNXSIZE_REASON_NOT_LOADED] = "not_loaded",
    [ONNXSIZE_REASON_SHAPE_OPERAND] = "shape_operand",
    [ONNXSIZE_REASON_SMALL_INTEGERS] = "small_integers",
    [ONNXSIZE_REASON_SPARSE_INDICES] = "sparse_indices",
    [ONNXSIZE_REASON_ATTRIBUTE] = "attribute",
    [ONNXSIZE_REASON_STRINGS] = "strings",
    [ONNXSIZE_REASON_EMPTY] = "empty",
    [ONNXSIZE_REASON_OPAQUE] = "opaque",
    [ONNXSIZE_REASON_TOO_DEEP] = "too_deep",
    [ONNXSIZE_REASON_TINY] = "tiny",
    [ONNXSIZE_REASON_LIKE_OPERAND] = "like_operand",
    [ONNXSIZE_REASON_TARGET] = "target",
    [ONNXSIZE_REASON_REFERRED] = "referred",
};

static const char *const severity_names[] = {
    [ONNXSIZE_SEVERITY_WARNING] = "warning",
    [ONNXSIZE_SEVERITY_ERROR] = "error",
};

static const char *const file_names[] = {
    [ONNXSIZE_FILE_DATA] = "data",
    [ONNXSIZE_FILE_MODEL] = "model",
    [ONNXSIZE_FILE_SIDE] = "side",
};

static const char *const target_names[] = {
    [ONNXSIZE_TARGET_DEFAULT] = "default",
    [ONNXSIZE_TARGET_WEB] = "web",
    [ONNXSIZE_TARGET_BUFFERS] = "buffers",
};

static const char *const difference_names[] = {
    [ONNXSIZE_DIFFERENCE_ONLY_A] = "only_a", [ONNXSIZE_DIFFERENCE_ONLY_B] = "only_b",
    [ONNXSIZE_DIFFERENCE_TYPE] = "type",     [ONNXSIZE_DIFFERENCE_SHAPE] = "shape",
    [ONNXSIZE_DIFFERENCE_BYTES] = "bytes",
};

/* Each can follow "since", in a sentence about one tensor. */
static const char *const reason_texts[] = {
    [ONNXSIZE_REASON_SINGLE_FILE] = "the model is a single file",
    [ONNXSIZE_REASON_BELOW_THRESHOLD] = "it is smaller than the threshold",
    [ONNXSIZE_REASON_THRESHOLD] = "it is as large as the threshold, or larger",
    [ONNXSIZE_REASON_TO_FIT] = "it is small, but the model would not fit",
    [ONNXSIZE_REASON_LAST_RESORT] = "nothing else helped, and some readers will not load it",
    [ONNXSIZE_REASON_CALLER] = "the caller chose its place",
    [ONNXSIZE_REASON_KEPT_REFERENCE] = "its reference is kept as it is",
    [ONNXSIZE_REASON_NOT_LOADED] = "onnx.load would leave it unloaded",
    [ONNXSIZE_REASON_SHAPE_OPERAND] = "shape inference reads it",
    [ONNXSIZE_REASON_SMALL_INTEGERS] = "shape arithmetic may read it",
    [ONNXSIZE_REASON_SPARSE_INDICES] = "it holds a sparse tensor's indices",
    [ONNXSIZE_REASON_ATTRIBUTE] = "ONNX Runtime before 1.28 needs an operator's attribute inline",
    [ONNXSIZE_REASON_STRINGS] = "it holds strings",
    [ONNXSIZE_REASON_EMPTY] = "it is empty",
    [ONNXSIZE_REASON_OPAQUE] = "its raw bytes cannot be told",
    [ONNXSIZE_REASON_TOO_DEEP] = "it is nested too deeply for a reference",
    [ONNXSIZE_REASON_TINY] = "a reference would be larger",
    [ONNXSIZE_REASON_LIKE_OPERAND] = "ONNX Runtime may merge it with an equal operand",
    [ONNXSIZE_REASON_TARGET] = "the target cannot load it from a data file",
    [ONNXSIZE_REASON_REFERRED] = "it is referred to where it lies, and not written",
};

static const struct {
    const char *const *names;
    size_t count;
} name_lists[] = {
    [ONNXSIZE_NAMES_STATUS] = {status_names, ONS_LENGTH(status_names)},
    [ONNXSIZE_NAMES_KIND] = {kind_names, ONS_LENGTH(kind_names)},
    [ONNXSIZE_NAMES_STORAGE] = {storage_names, ONS_LENGTH(storage_names)},
    [ONNXSIZE_NAMES_PLACEMENT] = {placement_names, ONS_LENGTH(placement_names)},
    [ONNXSIZE_NAMES_REASON] = {reason_names, ONS_LENGTH(reason_names)},
    [ONNXSIZE_NAMES_SEVERITY] = {severity_names, ONS_LENGTH(severity_names)},
    [ONNXSIZE_NAMES_FILE] = {file_names, ONS_LENGTH(file_names)},
    [ONNXSIZE_NAMES_TARGET] = {target_names, ONS_LENGTH(target_names)},
    [ONNXSIZE_NAMES_DIFFERENCE] = {difference_names, ONS_LENGTH(difference_names)},
    [ONNXSIZE_NAMES_REASON_TEXT] = {reason_texts, ONS_LENGTH(reason_texts)},
};

const char *onnxsize_name(int32_t names, int32_t value)
{
    if (names == ONNXSIZE_NAMES_TYPE)
        return ons_type_known_name(value);
    if ((uint32_t)names >= ONS_LENGTH(name_lists) || (uint32_t)value >= name_lists[names].count)
        return NULL;
    return name_lists[names].names[value];
}
