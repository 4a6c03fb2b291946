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

# The cast is tested with and without vectors in one program, which needs no cmocka, so that other
# processors can run it too.
test(
  'cast',
  executable(
    'test_cast',
    files('test_cast.c', '../../../lib/data/cast.c', '../../../lib/data/cast_vectors.c'),
    include_directories: [public_include, private_include],
  ),
  timeout: 300,
)
