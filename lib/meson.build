sources = []
subdir('base')
subdir('wire')
subdir('schema')
subdir('index')
subdir('data')
subdir('model')
subdir('rules')
subdir('plan')
subdir('write')
if get_option('builder')
  subdir('builder')
endif
if get_option('os')
  subdir('platform')
  subdir('files')
endif

private_include = include_directories('.')
