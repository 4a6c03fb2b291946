# The wheel: the package, the shared library inside it, and the command.
#
# ctypes needs no Python ABI. Installing the package as pure makes meson-python tag the wheel for
# every Python, and the command, being native, still ties it to this platform.
python = import('python').find_installation(pure: true)

python.install_sources(
  files(
    'onnxsize/__init__.py',
    'onnxsize/_arrays.py',
    'onnxsize/_binding.py',
    'onnxsize/_calls.py',
    'onnxsize/_checkpoint.py',
    'onnxsize/_display.py',
    'onnxsize/_errors.py',
    'onnxsize/_functions.py',
    'onnxsize/_ir.py',
    'onnxsize/_job.py',
    'onnxsize/_memory.py',
    'onnxsize/_model.py',
    'onnxsize/_native.py',
    'onnxsize/_plan.py',
    'onnxsize/_proto.py',
    'onnxsize/_reader.py',
    'onnxsize/_results.py',
    'onnxsize/_session.py',
    'onnxsize/_sources.py',
    'onnxsize/_streams.py',
    'onnxsize/_tensors.py',
    'onnxsize/_types.py',
    'onnxsize/_weights.py',
    'onnxsize/_wire.py',
    'onnxsize/py.typed',
  ),
  subdir: 'onnxsize',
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
