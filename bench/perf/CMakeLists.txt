metaroce_layer(perf
  SOURCES backup_tag.cc bandwidth.cc control.cc control_stream.cc credits.cc latency.cc
          parameters.cc pattern.cc result.cc round.cc run.cc slots.cc streams.cc waiter.cc
  TEXT command.cc encoding.cc json_report.cc table.cc
  USES metaroce metaroce_bench_support
  PRIVATE absl::str_format)
