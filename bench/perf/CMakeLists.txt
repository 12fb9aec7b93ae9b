metaroce_layer(perf
  SOURCES bandwidth.cc control.cc credits.cc encoding.cc json_report.cc latency.cc memif.cc
          parameters.cc pattern.cc result.cc round.cc run.cc slots.cc streams.cc table.cc tests.cc
          waiter.cc
  USES metaroce metaroce_bench_support
  PRIVATE absl::str_format nlohmann_json::nlohmann_json)
