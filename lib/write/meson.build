sources += files(
  'push.c',
  'reader.c',
  'to_sink.c',
)
