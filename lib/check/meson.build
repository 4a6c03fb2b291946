sources += files(
  'check.c',
  'check_files.c',
  'check_names.c',
  'check_tensors.c',
  'check_wire.c',
  'checker.c',
)
