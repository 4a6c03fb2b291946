# in_memory.c needs ONNX Runtime, and libonnx_export.cpp needs C++ and libonnx: their tests build
# those two.
executable('mlp', 'mlp.c', dependencies: onnxsize_dep)
if not windows
  executable('runtime', 'runtime.c', dependencies: onnxsize_dep)
endif
