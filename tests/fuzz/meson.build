# Each target replays its cases as an ordinary test. It also becomes a libFuzzer program in a build
# that is instrumented for one, as test_fuzz.py makes.
for_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('c_args')

mutator = static_library('mutator', 'mutate.c', dependencies: [onnxsize_static_dep, doubles_dep])

foreach target : ['model', 'stream', 'builder', 'graph']
  target_dep = declare_dependency(
    link_with: static_library(
      'target_' + target,
      ['fuzz_' + target + '.c', 'fuzz.c'],
      dependencies: [onnxsize_static_dep, doubles_dep],
    ),
    dependencies: [onnxsize_static_dep, doubles_dep],
  )
  test(
    'replay_' + target,
    executable('replay_' + target, 'replay.c', dependencies: target_dep),
    args: files('cases' / target + '.txt'),
    timeout: 300,
  )
  if for_libfuzzer
    executable(
      'fuzz_' + target,
      link_whole: mutator,
      dependencies: target_dep,
      link_args: '-fsanitize=fuzzer',
    )
  endif
endforeach
