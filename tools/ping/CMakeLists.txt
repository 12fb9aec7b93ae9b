metaroce_layer(ping_command
  SOURCES echo_port.cc joined_provider.cc ports.cc prober.cc run.cc side.cc
  TEXT command.cc diagnosis.cc distance.cc json_report.cc table.cc
  USES metaroce metaroce_bench_support metaroce_command metaroce_wire
  PRIVATE metaroce_core metaroce_tools_support metaroce_udp absl::str_format)
