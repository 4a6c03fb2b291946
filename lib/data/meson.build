sources += files(
  'convert.c',
  'gather.c',
  'payload.c',
  'payload_reader.c',
  'stream_input.c',
  'stream_read.c',
  'stream_write.c',
  'typed_reader.c',
)
