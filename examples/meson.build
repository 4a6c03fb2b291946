# in_memory.c needs ONNX Runtime, and libonnx_export.cpp needs C++ and libonnx: their tests build
# those two.
executable('mlp', 'mlp.c', dependencies: onnxsize_dep)
