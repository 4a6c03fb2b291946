# Each kernel passes the same tests as it is built for speed and with its portable path alone.
foreach kernel : ['gather', 'convert']
  foreach variant, defines : {'': [], '_portable': ['-DONS_PORTABLE']}
    test(
      kernel + variant,
      executable(
        'test_' + kernel + variant,
        files('test_' + kernel + '.c', '../../../lib/data/' + kernel + '.c'),
        c_args: defines,
        include_directories: [public_include, private_include],
        dependencies: cmocka,
      ),
      timeout: 300,
    )
  endforeach
endforeach
