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

fs = import('fs')
hot_files = fs.read('hot_files.txt').split()
hot_sources = []
other_sources = []
foreach source : sources
  if fs.name(fs.parent(source)) + '/' + fs.name(source) in hot_files
    hot_sources += source
  else
    other_sources += source
  endif
endforeach
