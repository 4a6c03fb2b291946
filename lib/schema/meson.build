sources += files(
  'iterator.c',
  'messages.c',
  'names.c',
  'tensor_encode.c',
  'tensor_rules.c',
  'types.c',
)
