unit_tests += {'export': files('../doubles.c', '../message.c', 'test_export.c')}
unit_tests += {'one_file': files('test_one_file.c')}
