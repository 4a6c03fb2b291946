sources += files(
  'attach.c',
  'detach.c',
  'flow_count.c',
  'flow_trace.c',
  'guard.c',
  'reference.c',
  'twins.c',
  'weights.c',
)
