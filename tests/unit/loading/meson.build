unit_tests += {'map': files('test_map.c'), 'fast_paths': files('test_fast_paths.c')}

# These set their files up with POSIX calls.
if host_machine.system() != 'windows'
  unit_tests += {
    'map_files': files('../files/scratch.c', 'test_map_files.c'),
    'map_threads': files('../files/scratch.c', 'test_map_threads.c'),
    'stale_files': files('../files/scratch.c', 'test_stale_files.c'),
  }
endif
