find_package(nlohmann_json 3.10 REQUIRED)

metaroce_test(cli_test
  SOURCES command.cc failure_test.cc perf_test.cc sim_test.cc
  USES metaroce_perf nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE
  METAROCE_COMMAND="$<TARGET_FILE:metaroce_cli>"
  METAROCE_SCENARIOS="${PROJECT_SOURCE_DIR}/bench/sim/scenarios"
  METAROCE_COMPARE_SCRIPT="${PROJECT_SOURCE_DIR}/bench/compare.sh")
add_dependencies(cli_test metaroce_cli)

# Each checks its own transfer.
add_test(NAME Example.Controller COMMAND example_controller)
add_test(NAME Example.Hello COMMAND example_hello)
set_tests_properties(Example.Controller Example.Hello PROPERTIES LABELS unit TIMEOUT 300)
set_tests_properties(Example.Controller PROPERTIES PASS_REGULAR_EXPRESSION "in [1-9][0-9]* rounds")
