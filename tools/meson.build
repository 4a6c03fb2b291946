command_sources = files(
  'command/arguments.c',
  'command/check.c',
  'command/describe.c',
  'command/diff.c',
  'command/file_set.c',
  'command/folders.c',
  'command/help.c',
  'command/input.c',
  'command/job.c',
  'command/main.c',
  'command/model_loop.c',
  'command/option_values.c',
  'command/options.c',
  'command/plan_report.c',
  'command/print.c',
  'command/progress.c',
  'command/save.c',
  'command/size.c',
  'command/size_facts.c',
  'command/size_text.c',
)
if host_machine.system() == 'windows'
  command_sources += files('command/system_windows.c')
  command_args = ['-D_CRT_SECURE_NO_WARNINGS']
else
  command_sources += files('command/system_posix.c')
  # POSIX 2008 and the size of a terminal, which strict C11 hides. Other systems show them unasked.
  command_args = ['-D_DEFAULT_SOURCE', '-D_FILE_OFFSET_BITS=64']
endif

onnxsize_command = executable(
  'onnxsize',
  command_sources,
  c_args: command_args,
  dependencies: onnxsize_static_dep,
  override_options: separate_files,
  install: installing,
)
if installing
  install_man('command/onnxsize.1')
endif
