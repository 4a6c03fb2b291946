sources = files(
  'base/abi.c',
  'base/error.c',
  'base/map.c',
  'base/memory.c',
  'base/names.c',
  'base/outlet.c',
  'base/text.c',
  'wire/encode.c',
)

subdir('stream')
if get_option('builder')
  subdir('builder')
endif
if get_option('os')
  subdir('os')
endif

private_include = include_directories('.')
