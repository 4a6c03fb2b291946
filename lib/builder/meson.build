sources += files(
  'builder.c',
  'draft.c',
  'grammar.c',
  'marks.c',
  'notation.c',
  'structure.c',
  'tensors.c',
)
