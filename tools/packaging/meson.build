# What an installation holds beside the libraries: the headers, and files for pkg-config and CMake.

install_subdir(
  '../../include',
  exclude_files: ['.clang-format'],
  strip_directory: true,
  install_dir: get_option('includedir'),
  install_tag: 'devel',
)

static_link_flags = []
if has_pthreads
  static_link_flags += '-pthread'
endif
if nanopb.type_name() == 'library'
  static_link_flags += '-lprotobuf-nanopb'
endif

import('pkgconfig').generate(
  name: 'onnxsize',
  description: 'Measure an ONNX model, make it fit the 2 GiB limit, and stream it out',
  libraries: ['-L${libdir}', '-lonnxsize', has_shared ? [] : static_link_flags],
  libraries_private: static_link_flags,
)

# tools/cmake/install.cmake fills in the same files.
cmake_values = {
  'VERSION': meson.project_version(),
  'MAJOR': soversion,
  'POINTER_SIZE': cc.sizeof('void *'),
  'PREFIX': get_option('prefix'),
  'INCLUDE_DIR': get_option('prefix') / get_option('includedir'),
  'LIB_DIR': get_option('prefix') / get_option('libdir'),
  'BIN_DIR': get_option('prefix') / get_option('bindir'),
  'SHARED': has_shared ? fs.name(libonnxsize.full_path()) : '',
  'IMPORT': cc.get_argument_syntax() == 'msvc' ? 'onnxsize.lib' : 'libonnxsize.dll.a',
  'STATIC': has_static ? 'libonnxsize.a' : '',
  'STATIC_LINK_FLAGS': ';'.join(static_link_flags),
}
foreach name : ['onnxsize-config.cmake', 'onnxsize-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake/onnxsize',
  )
endforeach
