sources += files(
  'abi.c',
  'error.c',
  'map.c',
  'memory.c',
  'names.c',
  'sink.c',
  'text.c',
)
