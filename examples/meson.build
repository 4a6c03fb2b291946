# in_memory.c and ort_compile.c need ONNX Runtime, and libonnx_export.cpp needs C++ and libonnx:
# their tests build those.
executable('mlp', 'mlp.c', dependencies: onnxsize_dep)
executable('runtime', 'runtime.c', dependencies: onnxsize_dep)
