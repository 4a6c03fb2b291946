sources += files(
  'describe.c',
  'file_list.c',
  'index.c',
  'input.c',
  'location.c',
  'ranges.c',
  'records.c',
  'tensor_scan.c',
  'walk.c',
)
