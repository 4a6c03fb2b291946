sources += files(
  'attach.c',
  'detach.c',
  'reference.c',
  'weights.c',
)
