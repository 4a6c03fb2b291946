unit_tests += {'writer_failures': files('test_writer_failures.c')}
