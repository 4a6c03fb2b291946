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
