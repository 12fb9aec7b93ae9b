metaroce_layer(devices_command
  SOURCES advice.cc command.cc host.cc json_report.cc links.cc providers.cc table.cc text.cc
  USES metaroce_commands metaroce_udp metaroce_wire
  PRIVATE metaroce_module metaroce_config absl::str_format nlohmann_json::nlohmann_json
          ${CMAKE_DL_LIBS}
  AS text)
