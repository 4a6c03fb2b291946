# These set their files up with POSIX calls.
if host_machine.system() != 'windows'
  unit_tests += {
    'file_failures': files('scratch.c', 'test_file_failures.c'),
    'file_saves': files('scratch.c', 'test_file_saves.c'),
    'file_sources': files('scratch.c', 'test_file_sources.c'),
    'small_stack': files('scratch.c', 'test_small_stack.c'),
  }
endif
