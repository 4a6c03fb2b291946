# Each folder adds its programs here, as name: files.
unit_tests = {}

subdir('kernels')
subdir('export')
if get_option('os')
  subdir('os')
endif

foreach name, test_files : unit_tests
  test(
    name,
    executable('test_' + name, test_files, dependencies: [onnxsize_internal_dep, cmocka]),
    timeout: 300,
  )
endforeach
