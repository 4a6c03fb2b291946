sources += files(
  'file.c',
  'fill.c',
  'folder.c',
  'guard.c',
  'path.c',
  'posix.c',
  'save.c',
  'stage.c',
  'window.c',
  'windows.c',
)
