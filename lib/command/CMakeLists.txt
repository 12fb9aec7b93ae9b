metaroce_layer(command
  SOURCES console.cc device_flags.cc subcommand.cc
  TEXT parser.cc
  USES metaroce_config nlohmann_json::nlohmann_json
  PRIVATE metaroce_base CLI11::CLI11
  AS text)
