# nanopb's encoder, from the parent, the system or a download, in that order. The library takes a
# private copy whose symbols begin with ons_pb_, so that a host's nanopb of any configuration neither
# clashes with it nor stands in for it. One that cannot be copied is linked as any other library.
#
# Sets nanopb_sources, nanopb_include, nanopb_options and nanopb_library.

set(ONNXSIZE_NANOPB "" CACHE STRING "A folder with nanopb's source, or 'download'; empty chooses")

set(nanopb_sources "")
set(nanopb_include "")
set(nanopb_options "")
set(nanopb_library "")
set(folder "${ONNXSIZE_NANOPB}")

# The functions that the headers in a folder declare, under any of nanopb's options.
function(onnxsize_nanopb_symbols result include)
  set(declaration "^[a-z][a-z0-9_ ]* \\*?(pb_[a-z0-9_]+)\\(.*")
  set(symbols "")
  foreach(header pb.h pb_common.h pb_encode.h)
    if(EXISTS "${include}/${header}")
      file(STRINGS "${include}/${header}" lines REGEX "${declaration}")
      list(TRANSFORM lines REPLACE "${declaration}" "\\1")
      list(APPEND symbols ${lines})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES symbols)
  set(${result} ${symbols} PARENT_SCOPE)
endfunction()

# The parent's: its source if that can be found, or else its target.
if(NOT folder AND EXISTS "${nanopb_SOURCE_DIR}/pb_encode.c")
  set(folder "${nanopb_SOURCE_DIR}")
endif()
foreach(target nanopb protobuf-nanopb-static protobuf-nanopb)
  if(NOT folder AND TARGET ${target})
    get_target_property(base ${target} SOURCE_DIR)
    get_target_property(encoder ${target} SOURCES)
    list(FILTER encoder INCLUDE REGEX "pb_encode\\.c$")
    if(encoder)
      get_filename_component(encoder "${encoder}" ABSOLUTE BASE_DIR "${base}")
      get_filename_component(folder "${encoder}" DIRECTORY)
    else()
      set(nanopb_library ${target})
      return()
    endif()
  endif()
endforeach()

# The system's. An ELF archive's encoder is copied, and renamed with objcopy.
if(NOT folder)
  find_path(ONNXSIZE_NANOPB_INCLUDE pb_encode.h PATH_SUFFIXES nanopb)
  find_library(ONNXSIZE_NANOPB_LIBRARY NAMES libprotobuf-nanopb.a protobuf-nanopb)
  mark_as_advanced(ONNXSIZE_NANOPB_INCLUDE ONNXSIZE_NANOPB_LIBRARY)
  if(ONNXSIZE_NANOPB_INCLUDE AND ONNXSIZE_NANOPB_LIBRARY)
    set(nanopb_include "${ONNXSIZE_NANOPB_INCLUDE}")
    if(NOT (ONNXSIZE_NANOPB_LIBRARY MATCHES "\\.a$" AND CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF"
            AND CMAKE_OBJCOPY AND CMAKE_LINKER))
      set(nanopb_library "${ONNXSIZE_NANOPB_LIBRARY}")
      return()
    endif()
    onnxsize_nanopb_symbols(symbols "${nanopb_include}")
    list(TRANSFORM symbols REPLACE ".+" "--redefine-sym=\\0=ons_\\0" OUTPUT_VARIABLE renames)
    set(nanopb_sources "${CMAKE_CURRENT_BINARY_DIR}/private-nanopb.o")
    set(whole "${CMAKE_CURRENT_BINARY_DIR}/encoder.o")
    # At configure time, since two targets that share a generated file would race to make it.
    execute_process(
      COMMAND "${CMAKE_LINKER}" -r -u pb_write "${ONNXSIZE_NANOPB_LIBRARY}" -o "${whole}"
      RESULT_VARIABLE failed)
    if(NOT failed)
      execute_process(
        COMMAND "${CMAKE_OBJCOPY}" ${renames} -w --localize-symbol=pb_* "${whole}"
        RESULT_VARIABLE failed)
    endif()
    if(failed)
      message(FATAL_ERROR "onnxsize cannot copy nanopb from ${ONNXSIZE_NANOPB_LIBRARY}. "
        "Set ONNXSIZE_NANOPB to a folder with nanopb's source, or to 'download'.")
    endif()
    configure_file("${whole}" "${nanopb_sources}" COPYONLY)
  else()
    set(folder download)
  endif()
endif()

# The release that the wrap names: unpacked or cached in subprojects/, or else from its makers.
if(folder STREQUAL "download")
  foreach(key directory source_url source_filename source_hash)
    file(STRINGS "${root}/subprojects/nanopb.wrap" ${key} REGEX "^${key} = ")
    string(REPLACE "${key} = " "" ${key} "${${key}}")
  endforeach()
  if(EXISTS "${root}/subprojects/packagecache/${source_filename}")
    set(source_url "${root}/subprojects/packagecache/${source_filename}")
  endif()
  set(folder "${root}/subprojects/${directory}")
  if(NOT EXISTS "${folder}/pb_encode.c")
    include(FetchContent)
    FetchContent_Declare(onnxsize_nanopb
      URL "${source_url}"
      URL_HASH SHA256=${source_hash}
      SOURCE_SUBDIR none) # its own build needs protoc and Python
    FetchContent_MakeAvailable(onnxsize_nanopb)
    set(folder "${onnxsize_nanopb_SOURCE_DIR}")
  endif()
endif()

if(folder)
  get_filename_component(nanopb_include "${folder}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
  if(NOT EXISTS "${nanopb_include}/pb_encode.c")
    message(FATAL_ERROR "ONNXSIZE_NANOPB is ${folder}, which has no pb_encode.c")
  endif()
  onnxsize_nanopb_symbols(symbols "${nanopb_include}")
  set(nanopb_sources "${nanopb_include}/pb_common.c" "${nanopb_include}/pb_encode.c")
  set_source_files_properties(${nanopb_sources} PROPERTIES COMPILE_OPTIONS -w)
endif()

# The copy has private names, and none of the settings that a parent may define for every target.
list(TRANSFORM symbols REPLACE ".+" "-D\\0=ons_\\0" OUTPUT_VARIABLE nanopb_options)
list(APPEND nanopb_options -UPB_BUFFER_ONLY -UPB_WITHOUT_64BIT -UPB_NO_ERRMSG)
