# This release of cmocka has no meson build of its own.
project('cmocka', 'c', version: '1.1.5', license: 'Apache-2.0')

cc = meson.get_compiler('c')
config = ['-D_GNU_SOURCE', '-DHAVE_STRUCT_TIMESPEC', '-DHAVE_SNPRINTF', '-DHAVE_VSNPRINTF']
foreach header : ['inttypes', 'malloc', 'signal', 'strings']
  if cc.has_header(header + '.h')
    config += '-DHAVE_@0@_H'.format(header.to_upper())
  endif
endforeach
foreach function : ['siglongjmp', 'strsignal']
  if cc.has_function(function)
    config += '-DHAVE_' + function.to_upper()
  endif
endforeach
config += '-DHAVE_@0@_THREAD_LOCAL_STORAGE'.format(cc.get_argument_syntax().to_upper())

include = include_directories('include', is_system: true)
cmocka_dep = declare_dependency(
  include_directories: include,
  link_with: static_library(
    'cmocka',
    'src/cmocka.c',
    c_args: [config, cc.get_supported_arguments('-w')],
    include_directories: include,
  ),
)
