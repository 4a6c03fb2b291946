sources += files(
  'joiner.c',
  'model_write.c',
  'push.c',
  'reader.c',
  'to_sink.c',
)
