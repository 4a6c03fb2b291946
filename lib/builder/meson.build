sources += files(
  'draft.c',
  'grammar.c',
  'notation.c',
  'structure.c',
  'tensors.c',
)
