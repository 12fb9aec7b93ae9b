metaroce_test(scenario_test
  SOURCES footprint_test.cc run_test.cc scenario_test.cc targets_test.cc
  USES metaroce_scenarios metaroce_base)
target_compile_definitions(scenario_test PRIVATE
  METAROCE_SCENARIOS="${PROJECT_SOURCE_DIR}/bench/sim/scenarios")

if(python3)
  add_test(NAME Plot.GoodputIsReadable
           COMMAND ${python3} -B ${CMAKE_CURRENT_SOURCE_DIR}/plot_test.py)
  set_tests_properties(Plot.GoodputIsReadable PROPERTIES LABELS unit TIMEOUT 300)
endif()
