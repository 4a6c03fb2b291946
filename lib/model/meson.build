sources += files(
  'bind.c',
  'binding.c',
  'data_file.c',
  'find.c',
  'measure.c',
  'model.c',
  'origin.c',
  'tensor_reader.c',
  'verify.c',
)
