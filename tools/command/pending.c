/* Weak stand-ins, which the library's own functions replace as soon as it has them. */
#include <onnxsize.h>
#include <string.h>
#define WEAK __attribute__((weak))
#pragma GCC diagnostic ignored "-Wunused-parameter"
static onnxsize_status absent(onnxsize_error *e) { strcpy(e->message, "not in the library yet"); return e->status = ONNXSIZE_ERROR_REFUSED; }
WEAK onnxsize_status onnxsize_model_check_for(const onnxsize_model *m, int32_t t, uint64_t l, onnxsize_report_fn r, void *u, uint64_t *c, onnxsize_error *e) { return t ? absent(e) : onnxsize_model_check(m, l, r, u, c, e); }
WEAK onnxsize_status onnxsize_model_diff(const onnxsize_model *a, const onnxsize_model *b, onnxsize_difference_fn f, onnxsize_progress_fn p, void *u, onnxsize_diff *d, onnxsize_error *e) { return absent(e); }
WEAK uint64_t onnxsize_plan_file_count(const onnxsize_plan *p) { return 0; }
WEAK onnxsize_status onnxsize_plan_file(const onnxsize_plan *p, uint64_t i, onnxsize_file *f, onnxsize_error *e) { return ONNXSIZE_ERROR_ARGUMENT; }
WEAK onnxsize_status onnxsize_model_uses(const onnxsize_model *m, onnxsize_use_fn f, void *u, onnxsize_error *e) { return ONNXSIZE_OK; }
WEAK onnxsize_status onnxsize_model_plan(const onnxsize_model *m, const char *path, const onnxsize_plan_options *o, onnxsize_plan **p, onnxsize_error *e) { onnxsize_plan_options n = *o; const char *s = strrchr(path, '/'); n.name = s ? s + 1 : path; return onnxsize_plan_create(m, &n, p, e); }
