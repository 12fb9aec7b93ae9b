find_package(nlohmann_json 3.10 REQUIRED)

metaroce_test(bench_test
  SOURCES parameters_test.cc pattern_test.cc report_test.cc statistics_test.cc
  USES metaroce_perf nlohmann_json::nlohmann_json)
