# Installs the libraries, the headers and the same package files as meson does.

set(targets onnxsize_static)
set(STATIC "$<TARGET_FILE_NAME:onnxsize_static>")
set(SHARED "")
set(IMPORT "")
if(BUILD_SHARED_LIBS)
  list(APPEND targets onnxsize_shared)
  set(SHARED "$<TARGET_FILE_NAME:onnxsize_shared>")
  set(IMPORT "$<TARGET_LINKER_FILE_NAME:onnxsize_shared>")
endif()
install(TARGETS ${targets} EXPORT onnxsize)
install(DIRECTORY "${root}/include/" TYPE INCLUDE FILES_MATCHING PATTERN "*.h" PATTERN "*.hpp")

# A parent can export a target that links ours only if ours is exported too. The file that CMake
# writes for that is not installed, since it stops working when it is moved, and our own does not.
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/onnxsize")
install(EXPORT onnxsize NAMESPACE onnxsize:: DESTINATION "${package_dir}"
  COMPONENT onnxsize_export EXCLUDE_FROM_ALL)

set(VERSION ${PROJECT_VERSION})
set(MAJOR ${PROJECT_VERSION_MAJOR})
set(POINTER_SIZE ${CMAKE_SIZEOF_VOID_P})
set(PREFIX "${CMAKE_INSTALL_PREFIX}")
set(INCLUDE_DIR "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(LIB_DIR "${CMAKE_INSTALL_FULL_LIBDIR}")
set(BIN_DIR "${CMAKE_INSTALL_FULL_BINDIR}")
set(STATIC_LINK_FLAGS ${thread_flags})
if(nanopb_library)
  list(APPEND STATIC_LINK_FLAGS -lprotobuf-nanopb)
endif()
foreach(name onnxsize-config.cmake onnxsize-config-version.cmake)
  file(READ "${root}/tools/packaging/${name}.in" text)
  string(REPLACE "$<" "$<1:$><" text "${text}") # the file's own expressions are for its reader
  string(CONFIGURE "${text}" text @ONLY)
  file(GENERATE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/package/$<CONFIG>/${name}" CONTENT "${text}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/package/$<CONFIG>/${name}" DESTINATION "${package_dir}")
endforeach()
