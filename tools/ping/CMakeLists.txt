metaroce_layer(ping_command
  SOURCES echo_port.cc joined_provider.cc ports.cc prober.cc responder.cc run.cc side.cc
  TEXT command.cc diagnosis.cc json_report.cc profile.cc table.cc
  USES metaroce_commands metaroce_wire
  PRIVATE metaroce_core metaroce_devices_command metaroce_config
          absl::str_format nlohmann_json::nlohmann_json)
