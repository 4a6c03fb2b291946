/* Failing with a message. Every function here accepts a NULL error, and escapes what it writes. */
#ifndef ONS_BASE_ERROR_H
#define ONS_BASE_ERROR_H

#include "onnxsize.h"

#include "base/format.h"
#include "base/text.h"

#define ONS_TRY(call)                                                                              \
    do {                                                                                           \
        const onnxsize_status ons_tried = (call);                                                  \
        if (ons_tried != ONNXSIZE_OK)                                                              \
            return ons_tried;                                                                      \
    } while (0)

void ons_error_set(onnxsize_error *error, onnxsize_status status, const char *format, ...)
    ONS_FORMATS(3, 4);

/* Adds to the message of an error that is already set: before it, or after it. */
void ons_error_prefix(onnxsize_error *error, const char *format, ...) ONS_FORMATS(2, 3);
void ons_error_append(onnxsize_error *error, const char *format, ...) ONS_FORMATS(2, 3);

/* These are macros so that compilers and analyzers see that the result is not ONNXSIZE_OK. */
#define ONS_FAIL(error, status, ...) (ons_error_set(error, status, __VA_ARGS__), (status))
#define ONS_NO_MEMORY(error) (ons_error_memory(error), ONNXSIZE_ERROR_MEMORY)
#define ONS_NULL_ARGUMENT(error) (ons_error_null(error), ONNXSIZE_ERROR_ARGUMENT)
#define ONS_SYSTEM_FAILED(error, code, what)                                                       \
    (ons_error_system(error, code, what), ONNXSIZE_ERROR_IO)

void ons_error_memory(onnxsize_error *error);
void ons_error_null(onnxsize_error *error);
void ons_error_system(onnxsize_error *error, int32_t code, const char *what);

/* Turns what the callback called `what` returned into a status. */
onnxsize_status ons_callback(int32_t code, const char *what, onnxsize_error *error);

/* Calls `progress`, if there is one. */
onnxsize_status ons_progress(onnxsize_progress_fn progress, void *user, uint64_t done,
                             uint64_t total, onnxsize_error *error);

/* Fails unless `index` is below `count`. `what` names the things counted. */
onnxsize_status ons_check_index(uint64_t index, uint64_t count, const char *what,
                                onnxsize_error *error);

/* Says which tensor a failure is about, and passes any status through. */
onnxsize_status ons_about_tensor(onnxsize_status status, ons_text name, onnxsize_error *error);

/* Gives a formatted warning to `report`, if there is one. */
onnxsize_status ons_warn(onnxsize_report_fn report, void *user, onnxsize_error *error,
                         const char *format, ...) ONS_FORMATS(4, 5);

#endif
