unit_tests += {'export': files('../doubles.c', '../message.c', 'test_export.c')}
