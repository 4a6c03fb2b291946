sources += files(
  'file.c',
  'folder.c',
  'hub_cache.c',
  'overwrite_check.c',
  'plan_for_path.c',
  'refer.c',
  'save.c',
  'stage.c',
  'write_files.c',
)
