sources += files(
  'tensor_encode.c',
  'types.c',
)
