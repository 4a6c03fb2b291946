command_sources = files(
  'check.c',
  'help.c',
  'job.c',
  'main.c',
  'number.c',
  'options.c',
  'plan.c',
  'print.c',
  'progress.c',
  'size.c',
)
if host_machine.system() == 'windows'
  command_sources += files('system_windows.c')
  command_args = ['-D_CRT_SECURE_NO_WARNINGS']
else
  command_sources += files('system_posix.c')
  # POSIX 2008 and the size of a terminal, which strict C11 hides. Other systems show them unasked.
  command_args = ['-D_DEFAULT_SOURCE', '-D_FILE_OFFSET_BITS=64']
endif

onnxsize_command = executable(
  'onnxsize',
  command_sources,
  c_args: command_args,
  dependencies: onnxsize_static_dep,
  install: installing,
)
if installing
  install_man('onnxsize.1')
endif
