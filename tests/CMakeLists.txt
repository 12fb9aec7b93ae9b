find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
if(METAROCE_BUILD_TOOLS)
  set(json HEADERS <nlohmann/json.hpp> USES nlohmann_json::nlohmann_json)
endif()
metaroce_precompile(test HEADERS <fstream> <gmock/gmock.h> USES GTest::gmock ${json})

# metaroce_test_program(NAME SOURCES file... USES target...)
#
# A GoogleTest program that ctest does not know of.
function(metaroce_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  metaroce_compile_as(${name} test)
endfunction()

# metaroce_test(NAME SOURCES file... USES target... [THREADED] [BOTH_CONTROLLERS])
#
# One GoogleTest program. THREADED tests carry the label that the ThreadSanitizer run selects. With
# BOTH_CONTROLLERS each test runs again as Suite.Name/baseline; see support/under_test.h.
function(metaroce_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "THREADED;BOTH_CONTROLLERS" "" "SOURCES;USES")
  metaroce_test_program(${name} SOURCES ${arg_SOURCES} USES ${arg_USES})
  set(label ${test_label})
  if(arg_THREADED)
    set(label threaded)
    add_dependencies(threaded_tests ${name})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${label} TIMEOUT 300)
  if(arg_BOTH_CONTROLLERS)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                         TEST_SUFFIX /baseline
                         PROPERTIES LABELS ${label} TIMEOUT 300
                                    ENVIRONMENT METAROCE_TEST_CONTROLLER=baseline)
  endif()
endfunction()

add_custom_target(threaded_tests)
include(tools.cmake)

if(METAROCE_SANITIZE)
  add_compile_definitions(METAROCE_SANITIZED)
endif()
add_subdirectory(support)
link_libraries(metaroce_test_helpers)

# These need little of the kernel, and so run under an emulator too.
set(test_label transport)
add_subdirectory(base)
add_subdirectory(base/text)
add_subdirectory(cc)
add_subdirectory(transport)
add_subdirectory(conformance)
add_subdirectory(fuzz)

set(test_label unit)
add_subdirectory(providers)
add_subdirectory(providers/ibverbs)
add_subdirectory(lib/config)
add_subdirectory(lib/channel)
add_subdirectory(lib/core)
add_subdirectory(lib/sim)
add_subdirectory(lib/transfer)
add_subdirectory(lib/adapters/verbs)
add_subdirectory(lib/adapters/rdmacm)
add_subdirectory(lib/adapters/nccl)
add_subdirectory(lib/adapters/gloo)
add_subdirectory(lib/adapters/python)
add_subdirectory(lib/adapters/torch)
add_subdirectory(field)
add_subdirectory(fabric)
add_subdirectory(rxe)
if(METAROCE_BUILD_TOOLS)
  add_subdirectory(lib/command)
  add_subdirectory(lib/sim/scenario)
  add_subdirectory(bench)
  # A library built with a sanitizer needs its runtime in the program, and Debian's have none.
  if(TARGET metaroce_rdmacm AND NOT METAROCE_SANITIZE)
    set(load_drop_ins ON)
    add_subdirectory(lib/adapters/sysfs)
    add_subdirectory(programs)
    add_subdirectory(mpi)
    add_subdirectory(pyverbs)
  endif()
  add_subdirectory(tools)
  add_subdirectory(tools/validity)
  add_subdirectory(simulation)
  add_subdirectory(docs)
  if(NOT METAROCE_SANITIZE)
    add_subdirectory(setup)
  endif()
endif()

# The tests of a part that was not built are unknown to ctest. One skips in their place.
get_property(left_out GLOBAL PROPERTY METAROCE_LEFT_OUT)
foreach(part IN LISTS left_out)
  add_test(NAME LeftOut.${part} COMMAND sh -c "exit 77")
  set_tests_properties(LeftOut.${part} PROPERTIES LABELS unit SKIP_RETURN_CODE 77)
endforeach()
