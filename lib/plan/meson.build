sources += files(
  'dedup.c',
  'explain.c',
  'layout.c',
  'naming.c',
  'place.c',
  'plan.c',
  'splice.c',
)
