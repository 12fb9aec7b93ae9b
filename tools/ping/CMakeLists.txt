metaroce_layer(ping_command
  SOURCES command.cc diagnosis.cc echo_port.cc joined_provider.cc json_report.cc ports.cc
          prober.cc profile.cc responder.cc run.cc side.cc table.cc
  USES metaroce_commands metaroce_wire
  PRIVATE metaroce_api metaroce_devices_command metaroce_settings
          absl::str_format nlohmann_json::nlohmann_json)
