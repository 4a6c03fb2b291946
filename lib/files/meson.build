sources += files(
  'needed_files.c',
  'other_models.c',
  'overwrite_check.c',
  'plan_for_path.c',
  'recover.c',
  'refer.c',
  'save.c',
  'save_state.c',
  'stage.c',
  'write_files.c',
)
