sources += files(
  'classify.c',
  'first_use.c',
  'node_walk.c',
  'operands.c',
  'scoped_values.c',
  'uses.c',
)
