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

public_include = include_directories('../include')
libonnxsize = both_libraries(
  'onnxsize',
  sources,
  include_directories: public_include,
  dependencies: [nanopb, dependency('threads')],
  install: true,
)
onnxsize_dep = declare_dependency(link_with: libonnxsize, include_directories: public_include)
