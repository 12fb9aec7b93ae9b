if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set(precompile ON)
  # On every target alike, so that they can share.
  add_compile_options(-fPIC -pthread)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # It otherwise collects its garbage from 128 MB on, which a precompiled header alone exceeds.
    add_compile_options(--param=ggc-min-heapsize=786432)
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # One that a compiler cache restores is otherwise refused as out of date.
    add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  endif()
else()
  set(precompile OFF)
endif()

# metaroce_compile_as(TARGET KIND)
#
# Half of a unit's compile time would go into the headers of libraries. So the targets of one kind
# share those precompiled, for which they must be compiled with the same flags.
#
#   optimised   as the build type says
#   text        not optimised: code that only reads flags and files, and writes reports
#   test        not optimised, since assertions take long to optimise and gain nothing from it
function(metaroce_compile_as target kind)
  if(NOT kind STREQUAL optimised)
    target_compile_options(${target} PRIVATE -O0)
  endif()
  if(TARGET metaroce_pch_${kind} AND NOT target STREQUAL metaroce_pch_${kind})
    target_precompile_headers(${target} REUSE_FROM metaroce_pch_${kind})
  endif()
endfunction()

# metaroce_precompile(KIND [HEADERS header...] [USES target...])
#
# Each kind has the public API and the standard and abseil headers that most units include.
function(metaroce_precompile kind)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;USES")
  if(NOT precompile)
    return()
  endif()
  set(empty ${PROJECT_BINARY_DIR}/empty.cc)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  add_library(metaroce_pch_${kind} OBJECT EXCLUDE_FROM_ALL ${empty})
  target_link_libraries(metaroce_pch_${kind} PRIVATE metaroce_headers ${arg_USES})
  target_precompile_headers(metaroce_pch_${kind} PRIVATE
    <algorithm> <condition_variable> <deque> <filesystem> <map> <mutex> <set> <thread>
    <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
    <absl/strings/str_split.h> <metaroce/metaroce.h> ${arg_HEADERS})
  metaroce_compile_as(metaroce_pch_${kind} ${kind})
endfunction()
