sources += files(
  'cursor.c',
  'encode.c',
  'signatures.c',
  'source.c',
)
