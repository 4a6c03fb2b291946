sources = files(
  'base/abi.c',
  'base/error.c',
  'base/map.c',
  'base/memory.c',
  'base/names.c',
  'base/outlet.c',
  'base/text.c',
  'wire/cursor.c',
  'wire/encode.c',
  'wire/sniff.c',
  'tensor/convert.c',
  'tensor/gather.c',
  'tensor/payload.c',
  'tensor/tap.c',
  'tensor/typed.c',
  'tensor/types.c',
  'model/bind.c',
  'model/check.c',
  'model/classify.c',
  'model/defect.c',
  'model/describe.c',
  'model/feed.c',
  'model/flow.c',
  'model/index.c',
  'model/input.c',
  'model/location.c',
  'model/measure.c',
  'model/model.c',
  'model/operands.c',
  'model/scan.c',
  'plan/explain.c',
  'plan/layout.c',
  'plan/naming.c',
  'plan/place.c',
  'plan/plan.c',
  'plan/reference.c',
  'plan/splice.c',
  'plan/twins.c',
  'write/push.c',
  'write/reader.c',
)

subdir('stream')
if get_option('builder')
  subdir('builder')
endif
if get_option('os')
  subdir('os')
endif

private_include = include_directories('.')
