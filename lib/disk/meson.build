sources += files(
  'file.c',
  'folder.c',
  'hub_cache.c',
  'locate.c',
  'open_model.c',
  'permitted.c',
  'stage_path.c',
)
