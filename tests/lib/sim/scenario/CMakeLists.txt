metaroce_test(scenario_test
  SOURCES run_test.cc scenario_test.cc targets_test.cc
  USES metaroce_scenarios)
target_compile_definitions(scenario_test PRIVATE
  METAROCE_SCENARIOS="${PROJECT_SOURCE_DIR}/bench/sim/scenarios")
