sources += files(
  'check.c',
  'classify.c',
  'operands.c',
  'uses.c',
)
