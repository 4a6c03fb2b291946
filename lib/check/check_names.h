/* Finds initializers and Constants of one graph that have the same name. */
#ifndef ONS_CHECK_CHECK_NAMES_H
#define ONS_CHECK_CHECK_NAMES_H

#include "check/checker.h"

/* Reports the first such name that is an error, or else the first that is a warning. */
onnxsize_status ons_check_names(ons_checker *checker);

#endif
