project(
  'onnxsize',
  'c',
  version: '1.2.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'c_std=c11',
    'buildtype=debugoptimized',
    'default_library=both',
    'warning_level=3',
  ],
)

cc = meson.get_compiler('c')
fs = import('fs')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
  ),
  language: 'c',
)

# A wheel holds only the Python package, and a parent project installs only what it needs to run.
installing = not get_option('python') and not meson.is_subproject()
complete = get_option('os') and get_option('builder') and get_option('graph')
soversion = meson.project_version().split('.')[0]
windows = host_machine.system() in ['windows', 'cygwin']
# WebAssembly has no shared libraries, and has threads only if the whole program asks for them.
wasm = host_machine.cpu_family().startswith('wasm')
has_shared = get_option('default_library') != 'static' and not wasm
has_static = get_option('default_library') != 'shared' or wasm
has_pthreads = get_option('os') and not windows and not wasm
pic = (get_option('b_staticpic') and not wasm) or has_shared

# With a section for each function and object, a program links only what it calls.
section_args = cc.get_supported_arguments(
  cc.get_argument_syntax() == 'msvc' ? ['/Gy', '/Gw'] : ['-ffunction-sections', '-fdata-sections'],
)

# Files may use the same private names, so a unity build must leave them apart.
separate_files = ['unity=off']

subdir('tools/packaging/nanopb')
subdir('lib')

public_include = include_directories('include')
library_deps = [nanopb]
if has_pthreads
  library_deps += dependency('threads')
endif

library_args = section_args + feature_args + cc.get_supported_arguments('-Wmissing-prototypes')
library_settings = {
  'include_directories': [public_include, private_include],
  'dependencies': library_deps,
  'gnu_symbol_visibility': 'hidden',
  'override_options': separate_files,
}

# ONNXSIZE_API marks what is exported. Everything else is hidden.
api_args = windows ? [] : ['-DONNXSIZE_API=__attribute__((visibility("default")))']

libonnxsize_static = static_library(
  'onnxsize',
  sources,
  nanopb_generated,
  objects: nanopb_objects,
  c_args: library_args + api_args,
  pic: pic,
  install: installing and has_static,
  kwargs: library_settings,
)
libonnxsize = libonnxsize_static

if has_shared
  version_map = meson.current_source_dir() / 'tools/packaging/onnxsize.map'
  # The map also names the functions that the options os, builder and graph can leave out.
  map_args = cc.get_supported_link_arguments('-Wl,--undefined-version')
  map_args += '-Wl,--version-script=' + version_map
  if windows or not cc.has_multi_link_arguments(map_args)
    map_args = []
  endif
  drop_unused = host_machine.system() == 'darwin' ? '-Wl,-dead_strip' : '-Wl,--gc-sections'

  # A DLL is compiled apart: objects marked for export would export from any program they join.
  libonnxsize = shared_library(
    'onnxsize',
    windows ? [sources, nanopb_generated] : [],
    objects: windows ? nanopb_objects : libonnxsize_static.extract_all_objects(recursive: true),
    c_args: library_args + ['-DONNXSIZE_API=__declspec(dllexport)'],
    link_args: [map_args, cc.get_supported_link_arguments(drop_unused)],
    link_depends: version_map,
    version: meson.project_version(),
    soversion: soversion,
    install: not get_option('python'),
    kwargs: library_settings,
  )
endif

onnxsize_dep = declare_dependency(link_with: libonnxsize, include_directories: public_include)
onnxsize_static_dep = declare_dependency(
  link_with: libonnxsize_static,
  include_directories: public_include,
)
onnxsize_internal_dep = declare_dependency(
  dependencies: onnxsize_static_dep,
  include_directories: private_include,
)
meson.override_dependency('onnxsize', onnxsize_dep)

if installing
  subdir('tools/packaging')
endif
if not meson.is_subproject()
  meson.add_dist_script('tools/amalgamate.py', 'vendor')
endif
if get_option('command') and get_option('os') and not meson.is_subproject()
  subdir('tools')
endif
if get_option('python')
  subdir('bindings/python')
elif complete and not meson.is_subproject()
  if get_option('examples') and not wasm # which cannot map files
    subdir('examples')
  endif
  subdir('tests')
endif
