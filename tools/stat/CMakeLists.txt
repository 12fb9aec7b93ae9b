metaroce_layer(stat_command
  SOURCES client.cc command.cc processes.cc prometheus.cc sample.cc table.cc
  USES metaroce_command
  PRIVATE metaroce_base metaroce_stat_protocol absl::str_format
  AS text)
