sources += files(
  'file.c',
  'folder.c',
  'overwrite_check.c',
  'save.c',
  'stage.c',
  'write_files.c',
)
