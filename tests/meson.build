cmocka = dependency('cmocka')

subdir('unit')
subdir('fuzz')
subdir('bench')
