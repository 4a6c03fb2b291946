sources += files(
  'joiner.c',
  'push.c',
  'reader.c',
  'to_sink.c',
)
