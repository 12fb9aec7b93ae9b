find_package(tomlplusplus REQUIRED)

metaroce_layer(config
  SOURCES counter_table.cc kinds.cc loose_toml.cc prefix.cc profiles.cc setting.cc setting_table.cc
          settings.cc settings_file.cc text.cc toml_file.cc units.cc wiring.cc
  USES metaroce_headers
  PRIVATE metaroce_base absl::int128 tomlplusplus::tomlplusplus)
