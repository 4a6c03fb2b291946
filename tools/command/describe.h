/* Tensors and files as every subcommand prints them, in text and in JSON. */
#ifndef COMMAND_DESCRIBE_H
#define COMMAND_DESCRIBE_H

#include <onnxsize.h>

#include "print.h"

enum { KIND_COLUMNS = 17, STORAGE_COLUMNS = 8 }; /* the longest of their names */
enum { USUAL_FILES = 12 }; /* listed without -v, since a model may have a file for each tensor */

/* `index` must be in range. */
onnxsize_tensor tensor_at(const onnxsize_model *model, uint64_t index);

/* A type that is newer than the library goes by its number. */
phrase type_phrase(int32_t type);

/* "float[2,3]". Returns its width; with no printer it only measures. */
int print_type(printer *out, const onnxsize_tensor *tensor);

/* A tensor's name, and its path if it is not in the main graph. */
void print_tensor_name(printer *out, const onnxsize_tensor *tensor);

/* A file's name, and a remark if it is a side file. */
void print_file_name(printer *out, const onnxsize_file *file);

/* JSON objects, left open for more members. */
void print_json_tensor(printer *out, const onnxsize_tensor *tensor);
void print_json_file(printer *out, const onnxsize_file *file);

/* The count that transformers.js must be told, as a line or as a member of the result. */
void print_web_count(printer *out, uint64_t data_files);
void print_json_web_count(printer *out, uint64_t data_files);

#endif
