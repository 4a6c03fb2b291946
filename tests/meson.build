# Each platform's tests compare what this writes there with what it writes on x86-64.
executable(
  'host_order',
  'packaging/consumers/host_order.c',
  dependencies: onnxsize_static_dep,
  build_by_default: get_option('tests').enabled(),
)

executable(
  'map_anywhere',
  'unit/loading/map_anywhere.c',
  dependencies: onnxsize_static_dep,
  build_by_default: get_option('tests').enabled(),
)

# The wrap is used only when tests are asked for, so that a plain build downloads nothing for them.
cmocka = dependency(
  'cmocka',
  required: get_option('tests'),
  fallback: get_option('tests').enabled() ? ['cmocka', 'cmocka_dep'] : [],
)
if not cmocka.found()
  subdir_done()
endif

subdir('unit')
subdir('fuzz')
subdir('bench')
