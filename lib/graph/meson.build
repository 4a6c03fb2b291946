sources += files(
  'list.c',
  'message.c',
  'numbers.c',
  'open.c',
  'part.c',
  'structure.c',
)
