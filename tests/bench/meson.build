# The benchmark reads its figures from /proc. bench.py compiles the peers, which need more.
if host_machine.system() == 'linux'
  executable('ours', 'ours.c', dependencies: onnxsize_dep)
  executable('changing', 'changing.c', dependencies: onnxsize_dep)
  executable('loading', 'loading.c', dependencies: onnxsize_dep)
endif
