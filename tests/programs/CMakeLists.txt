set(fabric ${PROJECT_SOURCE_DIR}/tools/fabric/fabric.sh)

metaroce_test_program(programs_test SOURCES network.cc programs_test.cc rdmacm_programs_test.cc
                      USES metaroce_test_command)
target_compile_definitions(programs_test PRIVATE METAROCE_FABRIC_SCRIPT="${fabric}"
                           CONDA_FORGE="${conda_forge}/openmpi/bin/" COMPILER="${CMAKE_CXX_COMPILER}")
add_dependencies(programs_test metaroce_rdmacm)

gtest_discover_tests(programs_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                     TEST_PREFIX Programs. TEST_FILTER -Fabric* PROPERTIES LABELS unit TIMEOUT 300)

# These share one fabric, which takes longer to build than most of them to run.
add_test(NAME Programs.Fabric
         COMMAND ${fabric} start $<TARGET_FILE:programs_test> --gtest_filter=Fabric*)
set_tests_properties(Programs.Fabric PROPERTIES
  LABELS unit TIMEOUT 900 SKIP_RETURN_CODE 77 RESOURCE_LOCK fabric COST 40)
