sources += files(
  'abi.c',
  'error.c',
  'format.c',
  'map.c',
  'memory.c',
  'sink.c',
  'text.c',
)
