sources += files(
  'describe.c',
  'file_list.c',
  'index.c',
  'input.c',
  'location.c',
  'plain.c',
  'prepacked.c',
  'ranges.c',
  'records.c',
  'side_files.c',
  'tensor_scan.c',
  'walk.c',
)
