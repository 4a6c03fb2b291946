# The library for CMake projects, through FetchContent (SOURCE_SUBDIR tools/cmake) or
# add_subdirectory. It needs only a C compiler, and defines the installed package's targets:
#
#   onnxsize::onnxsize  shared if BUILD_SHARED_LIBS is on, or else static
#   onnxsize::static    always static
#
# Meson is the project's own build, and the only one that makes the command.
cmake_minimum_required(VERSION 3.18...3.31)

get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
file(STRINGS "${root}/include/onnxsize.h" version REGEX "^#define ONNXSIZE_VERSION_[A-Z]+ ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(onnxsize VERSION ${version} LANGUAGES C)

option(ONNXSIZE_OS "Files, threads and saving" ON)
option(ONNXSIZE_BUILDER "Models from scratch" ON)
option(ONNXSIZE_GRAPH "The graph reader, detach and attach" ON)
option(ONNXSIZE_INSTALL "Install the headers, the static library and the package files" ON)

file(GLOB sources CONFIGURE_DEPENDS "${root}/lib/*/*.c")
if(NOT ONNXSIZE_OS)
  list(FILTER sources EXCLUDE REGEX "/lib/(platform|disk|files)/[^/]+$")
endif()
if(NOT ONNXSIZE_BUILDER)
  list(FILTER sources EXCLUDE REGEX "/lib/builder/[^/]+$")
endif()
if(NOT ONNXSIZE_GRAPH)
  list(FILTER sources EXCLUDE REGEX "/lib/(graph|detach)/[^/]+$")
endif()

set(thread_flags "")
if(ONNXSIZE_OS AND NOT WIN32)
  find_package(Threads REQUIRED)
  set(thread_flags "${CMAKE_THREAD_LIBS_INIT}")
endif()

include(GNUInstallDirs)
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
  # onnxsize.hpp needs C++17. A project with no C++ compiler must not be asked for it.
  target_compile_features(${name} INTERFACE "$<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>")
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:${nanopb_library}> ${thread_flags})
  if(MSVC)
    target_compile_options(${name} PRIVATE /Gy /Gw)
  elseif(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(${name} PRIVATE -ffunction-sections -fdata-sections)
  endif()
endfunction()

onnxsize_library(onnxsize_static STATIC)
add_library(onnxsize::static ALIAS onnxsize_static)
set_target_properties(onnxsize_static PROPERTIES EXPORT_NAME static)
# With MSVC's names, a DLL's import library is onnxsize.lib already.
if(NOT (MSVC AND BUILD_SHARED_LIBS))
  set_target_properties(onnxsize_static PROPERTIES OUTPUT_NAME onnxsize)
endif()

if(BUILD_SHARED_LIBS)
  onnxsize_library(onnxsize_shared SHARED)
  add_library(onnxsize::onnxsize ALIAS onnxsize_shared)
  set_target_properties(onnxsize_shared PROPERTIES
    EXPORT_NAME onnxsize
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
else()
  add_library(onnxsize::onnxsize ALIAS onnxsize_static)
endif()

if(ONNXSIZE_INSTALL)
  include("${CMAKE_CURRENT_LIST_DIR}/install.cmake")
elseif(BUILD_SHARED_LIBS) # only what the parent needs to run
  set_target_properties(onnxsize_static PROPERTIES EXCLUDE_FROM_ALL ON)
  install(TARGETS onnxsize_shared LIBRARY NAMELINK_SKIP)
endif()
