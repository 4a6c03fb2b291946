/* A tensor's contradictions come from the index. The faults of its form are one table. */
#include "check/check_tensors.h"

#include "model/measure.h"
#include "model/value_faults.h"
#include "model/verify.h"
#include "rules/classify.h"
#include "schema/types.h"

enum {
    NO_LENGTH,
    FOREIGN_KEY,
    FAULTY_KEY,
    ALSO_RAW,
    MISALIGNED,
    EMPTY_RAW,
    NO_TYPE,
    LATER_TYPE,
    SEGMENT,
    FORM_FAULTS
};

static const struct {
    const char *text;
    uint8_t how;
    bool runtime_refuses; /* so it is an error for the targets that have no other reader */
} form_faults[FORM_FAULTS] = {
    [NO_LENGTH] = {"its length is absent or 0, so onnx reads the wrong number of bytes",
                   ONS_WARNING | ONS_REPAIRED, false},
    [FOREIGN_KEY] = {"its reference has an unknown key, which ONNX Runtime refuses",
                     ONS_WARNING | ONS_REPAIRED, true},
    [FAULTY_KEY] = {"its reference has two locations, or a key with an empty or bad value, which "
                    "ONNX Runtime refuses",
                    ONS_WARNING | ONS_REPAIRED, true},
    [ALSO_RAW] = {"it has raw_data beside its reference, which onnx's checker refuses",
                  ONS_WARNING | ONS_REPAIRED, false},
    [MISALIGNED] =
        {"its offset is not aligned to its elements, which can break ONNX Runtime on a GPU",
         ONS_WARNING | ONS_REPAIRED, false},
    [EMPTY_RAW] = {"it has an empty raw_data, which readers take in place of its values",
                   ONS_FATAL | ONS_REPAIRED, true},
    [NO_TYPE] = {"it has no data_type; export the model again", ONS_FATAL, true},
    [LATER_TYPE] = {"its data_type is not in onnx 1.24, so only later readers can load it",
                    ONS_WARNING, false},
    [SEGMENT] = {"it is only a segment, which onnx cannot read", ONS_WARNING, false},
};

typedef struct tensor_checks {
    ons_checker *checker;
    ons_file_checks *files;
    uint8_t *classes; /* NULL until they are needed */
    /* A bit for each of `form_faults`. An exporter gives all of its tensors the same form, so each
     * fault is reported only for the first tensor that has it. */
    unsigned reported;
} tensor_checks;

/* A bit for each of `form_faults` that the tensor has. */
static unsigned faults_of(const ons_file_checks *checks, const ons_tensor *tensor)
{
    const unsigned flags = tensor->flags;
    const ons_type type = *ons_type_of(tensor->type);
    unsigned faults = flags & ONS_EMPTY_RAW ? 1U << EMPTY_RAW : 0;
    if (flags & ONS_UNSIZED)
        faults |= 1U << (tensor->type <= 0 ? NO_TYPE : type.field ? SEGMENT : LATER_TYPE);
    if (tensor->storage != ONNXSIZE_STORAGE_EXTERNAL)
        return faults;
    const bool file_goes_on = checks->files[tensor->file].size > tensor->offset + tensor->bytes;
    if (tensor->bytes && (flags & ONS_STATES_LENGTH ? flags & ONS_ZERO_LENGTH : file_goes_on))
        faults |= 1U << NO_LENGTH;
    if (tensor->bytes && type.unit && tensor->offset % type.unit)
        faults |= 1U << MISALIGNED;
    return faults | (flags & ONS_FOREIGN_KEYS ? 1U << FOREIGN_KEY : 0) |
           (flags & ONS_FAULTY_KEYS ? 1U << FAULTY_KEY : 0) |
           (flags & ONS_ALSO_RAW ? 1U << ALSO_RAW : 0);
}

static onnxsize_status check_form(tensor_checks *t, const ons_tensor *tensor)
{
    ons_checker *c = t->checker;
    const unsigned faults = faults_of(t->files, tensor) & ~t->reported;
    t->reported |= faults;
    for (int fault = 0; faults >> fault; fault++) {
        if (!(faults >> fault & 1))
            continue;
        int how = form_faults[fault].how;
        if (form_faults[fault].runtime_refuses && c->target != ONNXSIZE_TARGET_DEFAULT)
            how |= ONS_FATAL;
        if (ons_inline_size(tensor) == ONS_UNTOUCHED) /* a save would copy it as it is */
            how &= ~ONS_REPAIRED;
        ONS_TRY(ONS_PROBLEM(c, how, "tensor %s: %s", ONS_NAME(ons_tensor_name(tensor)),
                            form_faults[fault].text));
    }
    return ONNXSIZE_OK;
}

static onnxsize_status check_place(tensor_checks *t, const ons_tensor *tensor, size_t index)
{
    ons_checker *c = t->checker;
    if (!t->classes)
        ONS_TRY(ons_classify(c->model, c->target, &t->classes, c->error));
    const uint8_t class_ = t->classes[index];
    if (class_ == ONS_SAFE || !ons_class_can_move(class_))
        return ONNXSIZE_OK;
    const bool fatal = ons_class_breaks_loading(class_);
    return ONS_PROBLEM(c, (fatal ? ONS_FATAL : ONS_WARNING) | ONS_REPAIRED,
                       "tensor %s is external but %s be inline, since %s",
                       ONS_NAME(ons_tensor_name(tensor)), fatal ? "must" : "should",
                       ons_class_text(class_));
}

static onnxsize_status check_tensor(tensor_checks *t, size_t index)
{
    ons_checker *c = t->checker;
    const ons_tensor *tensor = &c->model->tensors.items[index];
    const bool external = tensor->storage == ONNXSIZE_STORAGE_EXTERNAL;
    if (external)
        ONS_TRY(ons_check_data_file(t->files, tensor));
    onnxsize_status status = ons_tensor_has_data(c->model, tensor, &c->problem);
    if (status == ONNXSIZE_OK && !(external && t->files->files[tensor->file].failed))
        status = ons_tensor_verify(c->model, tensor, &c->cursor, NULL, &c->problem);
    if (status != ONNXSIZE_OK)
        return external ? ons_report_problem(c, status, ONS_FATAL)
                        : ons_report_read(c, status, ONS_FATAL);
    if (tensor->storage == ONNXSIZE_STORAGE_MEMORY)
        return ONS_PROBLEM(
            c, ONS_FATAL | ONS_REPAIRED,
            "tensor %s: its data is at a memory address, which no reader follows in a "
            "model that it loads",
            ONS_NAME(ons_tensor_name(tensor)));
    ONS_TRY(check_form(t, tensor));
    if (external)
        return check_place(t, tensor, index);
    return ons_report_read(c, ons_tensor_values_fit(c->model, tensor, &c->problem), ONS_WARNING);
}

onnxsize_status ons_check_tensors(ons_checker *checker, ons_file_checks *files)
{
    tensor_checks t = {.checker = checker, .files = files};
    onnxsize_status status = ONNXSIZE_OK;
    for (size_t i = 0; i < checker->model->tensors.count && status == ONNXSIZE_OK; i++)
        status = check_tensor(&t, i);
    ons_free(&checker->model->heap, t.classes);
    return status;
}
