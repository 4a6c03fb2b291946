sources += files(
  'check.c',
  'classify.c',
  'first_use.c',
  'operands.c',
  'uses.c',
  'values.c',
)
