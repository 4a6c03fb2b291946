sources = []
subdir('base')
subdir('wire')
subdir('schema')
subdir('index')
subdir('data')
subdir('model')
subdir('rules')
subdir('plan')
subdir('check')
subdir('write')
subdir('writer')
if get_option('builder')
  subdir('builder')
endif
if get_option('graph')
  subdir('graph')
  subdir('detach')
endif
if get_option('os')
  subdir('platform')
  subdir('disk')
  subdir('files')
endif

private_include = include_directories('.')

# The optional calls of platform/features.h. Each must be declared, and must link.
feature_args = []
if get_option('os') and not windows
  foreach feature, needs : {
    'FALLOCATE': ['fcntl.h', 'fallocate'],
    'FLOCK': ['sys/file.h', 'flock'],
    'OWNERS': ['unistd.h', 'fchown'],
    'STATVFS': ['sys/statvfs.h', 'statvfs'],
    'SYNC_FILE_RANGE': ['fcntl.h', 'sync_file_range'],
  }
    found = cc.has_function(needs[1], prefix: '#include <@0@>'.format(needs[0]), args: '-D_GNU_SOURCE')
    feature_args += '-DONS_HAVE_@0@=@1@'.format(feature, found.to_int())
  endforeach
endif
