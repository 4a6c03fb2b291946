/* One run of a check, and how its problems are reported. A problem is an error if the model loads
 * nowhere, and a warning if some reader takes it. Each is first written to `problem` and then
 * reported, and the check goes on. */
#ifndef ONS_CHECK_CHECKER_H
#define ONS_CHECK_CHECKER_H

#include "model/model.h"

/* How to report a problem: a severity, and ONS_REPAIRED if any save that succeeds removes it. */
enum {
    ONS_WARNING = ONNXSIZE_SEVERITY_WARNING,
    ONS_FATAL = ONNXSIZE_SEVERITY_ERROR,
    ONS_REPAIRED = 2
};

typedef struct ons_checker {
    const onnxsize_model *model;
    int32_t target;
    uint64_t limit;
    onnxsize_report_fn report;
    void *user;
    onnxsize_error *error; /* for a failure of the check itself */
    uint64_t errors;
    bool save_tried;    /* the planner has been asked */
    bool save_succeeds; /* and this was its answer */
    ons_cursor cursor;
    onnxsize_error problem;
} ons_checker;

/* The last part of a source's path, or NULL if it is no file. */
const char *ons_source_file_name(const onnxsize_source *source);

/* Reports `problem`, if `status` says that there is one. A lack of memory ends the check. */
onnxsize_status ons_report_problem(ons_checker *checker, onnxsize_status status, int how);

/* The same, after reading the model's own source. If that could not be read, the check ends. */
onnxsize_status ons_report_read(ons_checker *checker, onnxsize_status status, int how);

#define ONS_PROBLEM(checker, how, ...)                                                             \
    ons_report_problem(checker, ONS_FAIL(&(checker)->problem, ONNXSIZE_ERROR_FORMAT, __VA_ARGS__), \
                       how)

#endif
