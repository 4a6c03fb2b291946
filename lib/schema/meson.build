sources += files(
  'iterator.c',
  'messages.c',
  'names.c',
  'tensor_encode.c',
  'types.c',
)
