sources += files(
  'mapped_write.c',
  'path.c',
  'posix.c',
  'windows.c',
)
