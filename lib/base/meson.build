sources += files(
  'abi.c',
  'error.c',
  'map.c',
  'memory.c',
  'sink.c',
  'text.c',
)
