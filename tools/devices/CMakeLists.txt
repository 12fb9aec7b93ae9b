metaroce_layer(devices_command
  SOURCES advice.cc command.cc host.cc json_report.cc links.cc providers.cc table.cc
  USES metaroce_command metaroce_udp
  PRIVATE metaroce metaroce_module metaroce_tools_support absl::str_format ${CMAKE_DL_LIBS}
  AS text)
