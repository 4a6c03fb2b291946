sources += files(
  'push.c',
  'reader.c',
)
