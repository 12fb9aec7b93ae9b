metaroce_test(bench_test
  SOURCES parameters_test.cc pattern_test.cc report_test.cc statistics_test.cc
  USES metaroce_perf nlohmann_json::nlohmann_json)

metaroce_test(cable_test SOURCES cable_test.cc USES metaroce_cable)

if(TARGET metaroce_allocations)
  metaroce_test(allocations_test SOURCES allocations_test.cc
                USES metaroce_allocations metaroce_null_pair)
endif()

if(TARGET microbenchmarks)
  metaroce_look_for(benchmarks PROGRAMS fi_pingpong ucx_perftest valgrind)
elseif(NOT METAROCE_SANITIZE)
  metaroce_leave_out(benchmarks "found no Google Benchmark")
endif()
if(TARGET microbenchmarks AND TARGET metaroce_dpdk_limit)
  add_test(NAME Bench.MeasuresEveryContender
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare_test.sh ${python3}
                   ${PROJECT_SOURCE_DIR}/bench/compare/main.py ${PROJECT_BINARY_DIR})
  set_tests_properties(Bench.MeasuresEveryContender PROPERTIES
    LABELS unit TIMEOUT 900 SKIP_RETURN_CODE 77 PROCESSORS 2 COST 40
    ENVIRONMENT PYTHONDONTWRITEBYTECODE=1)
endif()

if(python3)
  add_test(NAME Bench.DrawsScenarios
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/draw_test.sh ${python3} $<TARGET_FILE:metaroce_cli>)
  set_tests_properties(Bench.DrawsScenarios PROPERTIES LABELS unit TIMEOUT 300)
endif()
