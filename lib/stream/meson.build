sources += files('inlet.c', 'read.c', 'write.c')
