sources += files(
  'add.c',
  'commit.c',
  'match.c',
  'sink_store.c',
  'state.c',
)
