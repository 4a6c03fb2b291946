project(
  'onnxsize',
  'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
nanopb = cc.find_library('protobuf-nanopb')

subdir('lib')

public_include = include_directories('include')
libonnxsize = both_libraries(
  'onnxsize',
  sources,
  include_directories: [public_include, private_include],
  dependencies: [nanopb, dependency('threads')],
  install: true,
)
onnxsize_dep = declare_dependency(link_with: libonnxsize, include_directories: public_include)
onnxsize_static_dep = declare_dependency(
  link_with: libonnxsize.get_static_lib(),
  include_directories: public_include,
)
onnxsize_internal_dep = declare_dependency(
  dependencies: onnxsize_static_dep,
  include_directories: private_include,
)

subdir('tools')
subdir('examples')
subdir('tests')
