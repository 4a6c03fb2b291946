project(
  'onnxsize',
  'c',
  version: '1.1.0',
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

subdir('tools/packaging/nanopb')
subdir('lib')

public_include = include_directories('include')
library_deps = [nanopb]
if has_pthreads
  library_deps += dependency('threads')
endif

library_args = section_args + feature_args + cc.get_supported_arguments('-Wmissing-prototypes')
if cc.get_id() == 'gcc'
  library_args += cc.get_supported_arguments(
    '-fno-semantic-interposition',
    '-fno-reorder-blocks-and-partition', # a function in two parts needs two unwind entries
    '-fno-align-functions',
    '-fno-align-jumps',
    '-malign-data=abi',
  )
endif
library_settings = {
  'include_directories': [public_include, private_include],
  'dependencies': library_deps,
  'gnu_symbol_visibility': 'hidden',
}

# A build for speed compiles only the files of lib/hot_files.txt that way, and the rest for size.
for_size = get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []
size_args = []
if cc.get_id() == 'gcc' and get_option('optimization') in ['2', '3', 's']
  size_args = cc.get_supported_arguments(
    '-Oz',
    '-fno-code-hoisting',
    '-fno-move-loop-invariants',
    '-fno-optimize-sibling-calls',
    '-fno-partial-inlining',
    '-fno-thread-jumps',
    '-fno-tree-dominator-opts',
    '-fno-tree-pre',
    '-mstringop-strategy=libcall', # larger, but `rep movsb` is slow for a few bytes
    '--param=large-stack-frame=8192',
    '--param=uninlined-function-insns=10', # a function also costs an unwind entry
  )
endif

# ONNXSIZE_API marks what is exported. Everything else is hidden.
static_args = library_args
if not windows
  static_args += '-DONNXSIZE_API=__attribute__((visibility("default")))'
endif

hot = static_library('hot', hot_sources, c_args: static_args, pic: pic, kwargs: library_settings)
libonnxsize_static = static_library(
  'onnxsize',
  other_sources,
  nanopb_generated,
  objects: [hot.extract_all_objects(recursive: false), nanopb_objects],
  c_args: static_args + size_args,
  override_options: for_size,
  pic: pic,
  install: installing and has_static,
  kwargs: library_settings,
)
libonnxsize = libonnxsize_static

if has_shared
  version_map = meson.current_source_dir() / 'tools/packaging/onnxsize.map'
  # The map also names the functions that -Dos=false and -Dbuilder=false leave out.
  map_args = cc.get_supported_link_arguments('-Wl,--undefined-version')
  map_args += '-Wl,--version-script=' + version_map
  if windows or not cc.has_multi_link_arguments(map_args)
    map_args = []
  endif
  size_link_args = ['-Wl,--gc-sections']
  if host_machine.system() == 'darwin'
    size_link_args = ['-Wl,-dead_strip']
  elif cc.get_linker_id() == 'ld.bfd' and not windows
    # Two segments in place of four save up to 8 KiB of padding.
    size_link_args += ['-Wl,-z,noseparate-code', '-Wl,-Bsymbolic-functions']
  endif

  # The shared library is compiled apart for a DLL, since objects marked for export would export
  # from any program they join, and for gcc's link-time pass, which drops a seventh of its functions.
  shared_args = static_args + size_args
  if windows
    dll_args = [library_args, '-DONNXSIZE_API=__declspec(dllexport)']
    shared_args = dll_args + size_args
    hot = static_library('hot-dll', hot_sources, c_args: dll_args, kwargs: library_settings)
  elif '-Oz' in size_args and cc.has_link_argument('-flto')
    shared_args += '-flto'
    size_link_args += ['-flto', '-flto-partition=one', size_args]
  endif

  libonnxsize = shared_library(
    'onnxsize',
    other_sources,
    nanopb_generated,
    objects: [hot.extract_all_objects(recursive: false), nanopb_objects],
    c_args: shared_args,
    override_options: for_size,
    link_args: [map_args, cc.get_supported_link_arguments(size_link_args)],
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
if get_option('command') and get_option('os') and not meson.is_subproject()
  subdir('tools')
endif
if get_option('python')
  subdir('bindings/python')
elif get_option('os') and get_option('builder') and not meson.is_subproject()
  if get_option('examples') and not wasm # which cannot map files
    subdir('examples')
  endif
  subdir('tests')
endif
