sources += files(
  'bind.c',
  'binding.c',
  'contents.c',
  'data_file.c',
  'diff.c',
  'find.c',
  'measure.c',
  'model.c',
  'origin.c',
  'tensor_reader.c',
  'values.c',
  'verify.c',
)
