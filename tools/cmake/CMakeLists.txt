# The library for CMake projects, through FetchContent (SOURCE_SUBDIR tools/cmake) or
# add_subdirectory. It needs only a C compiler, and defines the installed package's targets:
#
#   onnxsize::onnxsize  shared if BUILD_SHARED_LIBS is on, or else static
#   onnxsize::static    always static
#
# Meson is the project's own build. Every list here is read from the files that meson reads.
cmake_minimum_required(VERSION 3.18...3.31)

get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
file(STRINGS "${root}/include/onnxsize.h" version REGEX "^#define ONNXSIZE_VERSION_[A-Z]+ ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(onnxsize VERSION ${version} LANGUAGES C)

option(ONNXSIZE_OS "Files, threads and saving" ON)
option(ONNXSIZE_BUILDER "Models from scratch" ON)

file(GLOB sources CONFIGURE_DEPENDS "${root}/lib/*/*.c")
if(NOT ONNXSIZE_OS)
  list(FILTER sources EXCLUDE REGEX "/lib/(platform|files)/[^/]+$")
endif()
if(NOT ONNXSIZE_BUILDER)
  list(FILTER sources EXCLUDE REGEX "/lib/builder/[^/]+$")
endif()

set(gnu_like FALSE)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
  set(gnu_like TRUE)
endif()

# A build for speed compiles only the files of lib/hot_files.txt that way, and the rest for size.
if(gnu_like)
  file(STRINGS "${root}/lib/hot_files.txt" hot)
  list(TRANSFORM hot PREPEND "${root}/lib/")
  set(others ${sources})
  list(REMOVE_ITEM others ${hot})
  set(for_speed "$<OR:$<CONFIG:Release>,$<CONFIG:RelWithDebInfo>>")
  set(for_size "$<${for_speed}:-Os>")
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    include(CheckCCompilerFlag)
    set(CMAKE_REQUIRED_QUIET ON)
    file(READ "${root}/meson.build" flags)
    string(REGEX MATCH "size_args = cc[^)]*" flags "${flags}")
    string(REGEX MATCHALL "'-[^']+" flags "${flags}")
    list(TRANSFORM flags REPLACE "'" "")
    foreach(flag ${flags})
      string(MAKE_C_IDENTIFIER "ONNXSIZE_HAS${flag}" supported)
      check_c_compiler_flag(${flag} ${supported})
      if(${supported})
        list(APPEND for_size "$<${for_speed}:${flag}>")
      endif()
    endforeach()
  endif()
  set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS "$<${for_speed}:-O2>")
  set_source_files_properties(${others} PROPERTIES COMPILE_OPTIONS "${for_size}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/nanopb.cmake")

function(onnxsize_library name kind)
  add_library(${name} ${kind} ${sources} ${nanopb_sources})
  set_target_properties(${name} PROPERTIES
    C_STANDARD 11
    C_VISIBILITY_PRESET hidden
    UNITY_BUILD OFF) # files may share private names
  if(NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  # Before the parent's folders, which may have a base/error.h or a pb.h of their own.
  target_include_directories(${name} BEFORE PRIVATE "${root}/lib" ${nanopb_include})
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${root}/include>")
  target_compile_options(${name} PRIVATE ${nanopb_options})
  target_link_libraries(${name} PRIVATE ${nanopb_library})
  if(gnu_like)
    target_compile_options(${name} PRIVATE -ffunction-sections -fdata-sections)
  elseif(MSVC)
    target_compile_options(${name} PRIVATE /Gy /Gw)
  endif()
  if(ONNXSIZE_OS AND NOT WIN32)
    find_package(Threads REQUIRED)
    target_link_libraries(${name} PRIVATE ${CMAKE_THREAD_LIBS_INIT})
  endif()
endfunction()

onnxsize_library(onnxsize_static STATIC)
add_library(onnxsize::static ALIAS onnxsize_static)
if(NOT BUILD_SHARED_LIBS)
  set_target_properties(onnxsize_static PROPERTIES OUTPUT_NAME onnxsize)
  add_library(onnxsize::onnxsize ALIAS onnxsize_static)
  return()
endif()

set_target_properties(onnxsize_static PROPERTIES EXCLUDE_FROM_ALL ON)
onnxsize_library(onnxsize_shared SHARED)
add_library(onnxsize::onnxsize ALIAS onnxsize_shared)
set_target_properties(onnxsize_shared PROPERTIES
  OUTPUT_NAME onnxsize
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})
if(WIN32)
  set(export "__declspec(dllexport)")
else()
  set(export "__attribute__((visibility(\"default\")))")
endif()
target_compile_definitions(onnxsize_shared PRIVATE "ONNXSIZE_API=${export}")

# The map gives symbols the versions of an installed library. It names optional functions too.
include(CheckLinkerFlag)
set(map "LINKER:--undefined-version,--version-script=${root}/tools/packaging/onnxsize.map")
check_linker_flag(C "${map}" ONNXSIZE_HAS_VERSION_MAP)
if(ONNXSIZE_HAS_VERSION_MAP AND NOT WIN32)
  target_link_options(onnxsize_shared PRIVATE "${map}" LINKER:--gc-sections)
endif()

# A parent installs only what it needs to run.
install(TARGETS onnxsize_shared LIBRARY NAMELINK_SKIP)
