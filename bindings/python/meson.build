# The wheel: the package, the shared library inside it, and the command.
#
# ctypes needs no Python ABI. Installing the package as pure makes meson-python tag the wheel for
# every Python, and the command, being native, still ties it to this platform.
python = import('python').find_installation(pure: true)

install_subdir(
  'onnxsize',
  exclude_directories: ['__pycache__'],
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
)

# A wheel cannot hold the links of a versioned library, so it gets a copy under the plain name.
copy = [python, '-c', 'import shutil, sys; shutil.copy(*sys.argv[1:])', '@INPUT@', '@OUTPUT@']
suffixes = {'windows': '.dll', 'darwin': '.dylib'}
custom_target(
  input: libonnxsize,
  output: 'libonnxsize' + suffixes.get(host_machine.system(), '.so'),
  command: copy,
  install: true,
  install_dir: python.get_install_dir() / 'onnxsize',
)
custom_target(
  input: onnxsize_command,
  output: host_machine.system() == 'windows' ? 'onnxsize.exe' : 'onnxsize',
  command: copy,
  install: true,
  install_dir: get_option('bindir'),
)
