cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(onnxsize ${WANTED} REQUIRED)

add_executable(fit fit.c)
target_link_libraries(fit PRIVATE onnxsize::onnxsize)

add_executable(fit_static fit.c)
target_link_libraries(fit_static PRIVATE onnxsize::static)
