find_package(GTest REQUIRED)
include(GoogleTest)

# metaroce_test(NAME SOURCES file... USES target... [THREADED] [BOTH_CONTROLLERS])
#
# One GoogleTest program. THREADED tests carry the label that the ThreadSanitizer run selects. With
# BOTH_CONTROLLERS each test runs again as Suite.Name/baseline; see support/under_test.h.
function(metaroce_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "THREADED;BOTH_CONTROLLERS" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  # Assertions take long to optimise and gain nothing from it.
  target_compile_options(${name} PRIVATE -O0)
  set(label unit)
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

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(cc)
add_subdirectory(transport)
add_subdirectory(providers)
add_subdirectory(providers/ibverbs)
add_subdirectory(lib/settings)
add_subdirectory(lib/channel)
add_subdirectory(lib/api)
add_subdirectory(lib/sim)
add_subdirectory(lib/verbs)
add_subdirectory(lib/rdmacm)
add_subdirectory(lib/nccl)
add_subdirectory(lib/gloo)
add_subdirectory(lib/torch)
add_subdirectory(conformance)
add_subdirectory(field)
add_subdirectory(fabric)
add_subdirectory(rxe)
add_subdirectory(fuzz)
if(METAROCE_BUILD_TOOLS)
  add_subdirectory(bench)
  # A library built with a sanitizer needs its runtime in the program, and Debian's have none.
  if(TARGET metaroce_rdmacm AND NOT METAROCE_SANITIZE)
    set(load_drop_ins ON)
    add_subdirectory(programs)
    add_subdirectory(mpi)
  endif()
  add_subdirectory(tools)
  add_subdirectory(tools/validity)
  add_subdirectory(simulation)
  add_subdirectory(docs)
endif()
