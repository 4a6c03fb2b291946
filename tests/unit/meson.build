# The wire-format writer and the caller's stand-ins need no cmocka, so the fuzz targets share them.
doubles_dep = declare_dependency(
  link_with: static_library('doubles', 'message.c', 'doubles.c', include_directories: public_include),
  include_directories: include_directories('.'),
)
harness = static_library('harness', 'harness.c', dependencies: [onnxsize_static_dep, cmocka])

core_tests = [
  'arguments',
  'base',
  'bind',
  'failures',
  'growth',
  'measure',
  'open',
  'plan',
  'references',
  'referring',
  'structs',
  'write',
]
if not windows
  core_tests += 'threads'
endif

foreach name : core_tests
  test(
    'core_' + name,
    executable(
      'test_core_' + name,
      'test_' + name + '.c',
      link_with: harness,
      dependencies: [onnxsize_internal_dep, doubles_dep, cmocka, library_deps],
    ),
    timeout: 300,
  )
endforeach

# Each folder adds its programs here, as name: files.
unit_tests = {}

subdir('kernels')
subdir('export')
subdir('files')
subdir('graph')
subdir('loading')
subdir('writer')

foreach name, test_files : unit_tests
  test(
    name,
    executable(
      'test_' + name,
      test_files,
      override_options: separate_files,
      link_with: harness,
      dependencies: [onnxsize_internal_dep, doubles_dep, cmocka, library_deps],
    ),
    timeout: 300,
  )
endforeach
