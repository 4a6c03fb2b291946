project('consumer', 'c', default_options: ['c_std=c99'])

onnxsize = dependency('onnxsize', version: '>=1.0', default_options: ['default_library=static'])
executable('fit', 'fit.c', dependencies: onnxsize)
