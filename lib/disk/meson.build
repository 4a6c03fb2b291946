sources += files(
  'file.c',
  'folder.c',
  'hub_cache.c',
)
