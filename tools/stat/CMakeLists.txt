metaroce_layer(stat_command
  SOURCES client.cc command.cc processes.cc prometheus.cc sample.cc table.cc
  USES metaroce_commands
  PRIVATE metaroce_base metaroce_devices_command metaroce_config metaroce_stat_protocol
          absl::str_format nlohmann_json::nlohmann_json
  AS text)
