/* Checks each tensor's data, its form and its place. */
#ifndef ONS_CHECK_CHECK_TENSORS_H
#define ONS_CHECK_CHECK_TENSORS_H

#include "check/check_files.h"

onnxsize_status ons_check_tensors(ons_checker *checker, ons_file_checks *files);

#endif
