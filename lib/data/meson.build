sources += files(
  'cast.c',
  'cast_vectors.c',
  'convert.c',
  'gather.c',
  'payload.c',
  'payload_reader.c',
  'source_gather.c',
  'stream_input.c',
  'stream_read.c',
  'stream_write.c',
  'typed_reader.c',
)
