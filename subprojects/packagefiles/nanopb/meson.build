# This release of nanopb has no meson build of its own.
project('nanopb', 'c', version: '0.4.7', license: 'Zlib')

# libonnxsize compiles these itself, under private names.
nanopb_encoder_sources = files('pb_common.c', 'pb_encode.c')

nanopb_dep = declare_dependency(
  include_directories: include_directories('.', is_system: true),
  link_with: static_library(
    'protobuf-nanopb',
    nanopb_encoder_sources,
    'pb_decode.c',
    build_by_default: false,
  ),
)
