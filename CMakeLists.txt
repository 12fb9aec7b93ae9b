cmake_minimum_required(VERSION 3.22)
project(metaroce VERSION 0.1.0 DESCRIPTION "Userspace MetaRoCE 1.0 RDMA transport" LANGUAGES CXX)

option(METAROCE_BUILD_TOOLS "Build the metaroce command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(METAROCE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(METAROCE_INSTALL "Build the shared libraries, and install" ${PROJECT_IS_TOP_LEVEL})
option(METAROCE_WERROR "Treat compiler warnings as errors" OFF)
set(METAROCE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# An installed file keeps finding a dependency that is outside the system's directories.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# The linker's own list of its inputs splits a path at a space, and so we would link anew each time.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# Each layer is one unit, with or without a preset. It compiles sooner, and inlines across its files.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

# A project that only links us builds only what it links, and no drop-in or plugin.
if(NOT (PROJECT_IS_TOP_LEVEL OR METAROCE_INSTALL OR METAROCE_BUILD_TOOLS OR METAROCE_BUILD_TESTS))
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)
endif()

include(GNUInstallDirs)
include(cmake/compile_as.cmake)
include(cmake/exports.cmake)
include(cmake/flags.cmake)
include(cmake/layers.cmake)
include(cmake/optional.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/system.cmake)
endif()

find_package(Threads REQUIRED)
include(cmake/abseil.cmake)
find_package(PkgConfig REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)

add_library(metaroce_headers INTERFACE)
target_include_directories(metaroce_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(metaroce_headers INTERFACE cxx_std_20)
target_link_libraries(metaroce_headers INTERFACE absl::status absl::statusor absl::strings)
metaroce_precompile(optimised HEADERS <absl/container/flat_hash_map.h>)

add_subdirectory(base)
add_subdirectory(cc)
add_subdirectory(transport)
add_subdirectory(providers)
add_subdirectory(lib)

if(METAROCE_BUILD_TOOLS)
  find_package(nlohmann_json 3.10 REQUIRED)
  metaroce_precompile(text HEADERS <nlohmann/json.hpp> USES nlohmann_json::nlohmann_json)
  add_subdirectory(bench)
  add_subdirectory(tools)
  add_subdirectory(examples)
endif()

if(METAROCE_INSTALL)
  include(cmake/install.cmake)
endif()

if(METAROCE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
