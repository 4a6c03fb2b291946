/* Error messages: formatted, escaped, and cut to fit. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

/* Adds to the message. All of it is escaped, so no argument can bring in a control character. */
static ONS_FORMATS(2, 0) void add(onnxsize_error *error, const char *format, va_list arguments)
{
    char text[sizeof error->message];
    const size_t used = strlen(error->message);
    const size_t room = sizeof error->message - used;
    if (room >= sizeof "..." && vsnprintf(text, sizeof text, format, arguments) > 0)
        ons_escape(ons_text_of(text), error->message + used, room);
}

#define ADD_FORMATTED(error, format)                                                               \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        add(error, format, arguments);                                                             \
        va_end(arguments);                                                                         \
    } while (0)

void ons_error_set(onnxsize_error *error, onnxsize_status status, const char *format, ...)
{
    if (!error)
        return;
    error->status = status;
    error->code = 0;
    error->message[0] = '\0';
    ADD_FORMATTED(error, format);
}

void ons_error_prefix(onnxsize_error *error, const char *format, ...)
{
    if (!error)
        return;
    const onnxsize_error before = *error;
    error->message[0] = '\0';
    ADD_FORMATTED(error, format);
    ons_error_append(error, "%s", before.message);
}

void ons_error_append(onnxsize_error *error, const char *format, ...)
{
    if (error)
        ADD_FORMATTED(error, format);
}

onnxsize_status ons_warn(onnxsize_report_fn report, void *user, onnxsize_error *error,
                         const char *format, ...)
{
    if (!report)
        return ONNXSIZE_OK;
    onnxsize_error warning;
    warning.message[0] = '\0';
    ADD_FORMATTED(&warning, format);
    return ons_callback(report(user, ONNXSIZE_SEVERITY_WARNING, warning.message), "report", error);
}

void ons_error_memory(onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_MEMORY, "out of memory");
}

void ons_error_null(onnxsize_error *error)
{
    ons_error_set(error, ONNXSIZE_ERROR_ARGUMENT, "a required argument is NULL");
}

static onnxsize_status with_code(onnxsize_status status, int32_t code, onnxsize_error *error)
{
    if (error)
        error->code = code;
    return status;
}

void ons_error_system(onnxsize_error *error, int32_t code, const char *what)
{
    with_code(ONS_FAIL(error, ONNXSIZE_ERROR_IO, "%s: %s", what, strerror((int)code)), code, error);
}

onnxsize_status ons_callback(int32_t code, const char *what, onnxsize_error *error)
{
    if (!code)
        return ONNXSIZE_OK;
    return with_code(ONS_FAIL(error, ONNXSIZE_ERROR_CALLBACK, "the %s callback failed with code %d",
                              what, (int)code),
                     code, error);
}

onnxsize_status ons_progress(onnxsize_progress_fn progress, void *user, uint64_t done,
                             uint64_t total, onnxsize_error *error)
{
    const int32_t code = progress ? progress(user, done, total) : 0;
    if (!code)
        return ONNXSIZE_OK;
    return with_code(ONS_FAIL(error, ONNXSIZE_ERROR_CANCELLED, "cancelled"), code, error);
}

onnxsize_status ons_check_index(uint64_t index, uint64_t count, const char *what,
                                onnxsize_error *error)
{
    if (index < count)
        return ONNXSIZE_OK;
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "there is no %s %s: the count is %s", what,
                    ONS_COUNT(index), ONS_COUNT(count));
}

onnxsize_status ons_about_tensor(onnxsize_status status, ons_text name, onnxsize_error *error)
{
    if (status != ONNXSIZE_OK)
        ons_error_prefix(error, "tensor %s: ", ONS_NAME(name));
    return status;
}
