/* Checks the files that a model needs. Each is opened once if it is whole, and reported once if it
 * is not. */
#ifndef ONS_CHECK_CHECK_FILES_H
#define ONS_CHECK_CHECK_FILES_H

#include "check/checker.h"
#include "model/containers.h"
#include "model/tensor_reader.h"

typedef struct ons_checked_file {
    uint64_t size;
    bool opened;
    bool failed;
} ons_checked_file;

typedef struct ons_file_checks {
    ons_checker *checker;
    ons_checked_file *files; /* by the model's number for the file */
    ons_tensor_reader reader;
    ons_containers containers;
} ons_file_checks;

/* Free `checks` whether or not this succeeds. */
onnxsize_status ons_file_checks_begin(ons_file_checks *checks, ons_checker *checker);
void ons_file_checks_free(ons_file_checks *checks);

/* Checks that an external tensor's file is there and holds its range. */
onnxsize_status ons_check_data_file(ons_file_checks *checks, const ons_tensor *tensor);

/* After every tensor: checks side files, and what the target asks of the data files. */
onnxsize_status ons_check_other_files(ons_file_checks *checks);

#endif
