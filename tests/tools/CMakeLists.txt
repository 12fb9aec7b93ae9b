add_library(metaroce_test_command STATIC command.cc)
target_include_directories(metaroce_test_command PUBLIC .)
target_link_libraries(metaroce_test_command PUBLIC metaroce_base absl::strings GTest::gmock
                      nlohmann_json::nlohmann_json)
metaroce_compile_as(metaroce_test_command test)
target_compile_definitions(metaroce_test_command PUBLIC
  METAROCE_COMMAND="$<TARGET_FILE:metaroce_cli>")
add_dependencies(metaroce_test_command metaroce_cli)

metaroce_test(cli_test
  SOURCES failure_test.cc keygen_test.cc perf_test.cc sim_test.cc
  USES metaroce_config metaroce_perf metaroce_test_command)
target_compile_definitions(cli_test PRIVATE
  METAROCE_SCENARIOS="${PROJECT_SOURCE_DIR}/bench/sim/scenarios")

if(load_drop_ins)
  add_executable(run_subject run_subject.cc)
  target_link_libraries(run_subject PRIVATE metaroce_verbs_fixture)
  metaroce_compile_as(run_subject test)
  metaroce_test(run_test
    SOURCES run_test.cc run_verdict_test.cc run_view_test.cc USES metaroce_test_command)
  target_compile_definitions(run_test PRIVATE METAROCE_SUBJECT="$<TARGET_FILE:run_subject>")
  add_dependencies(run_test metaroce_rdmacm run_subject)
endif()

# Each checks its own transfer.
add_test(NAME Example.Controller COMMAND example_controller)
add_test(NAME Example.Hello COMMAND example_hello)
set_tests_properties(Example.Controller Example.Hello PROPERTIES LABELS unit TIMEOUT 300)
set_tests_properties(Example.Controller PROPERTIES
  PASS_REGULAR_EXPRESSION "hybla +telemetry +baseline.*verified +yes +yes +yes")
add_subdirectory(devices)
add_subdirectory(ping)
add_subdirectory(stat)
add_subdirectory(check)
add_subdirectory(validate)
