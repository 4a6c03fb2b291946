sources += files(
  'candidates.c',
  'create.c',
  'dedup.c',
  'fit.c',
  'layout.c',
  'naming.c',
  'plan.c',
  'safetensors.c',
  'splice.c',
  'too_large.c',
  'warnings.c',
)
