find_package(tomlplusplus REQUIRED)

metaroce_layer(settings
  SOURCES counter_table.cc kinds.cc setting.cc setting_table.cc settings.cc settings_file.cc
          text.cc units.cc
  USES metaroce_headers
  PRIVATE metaroce_base absl::int128 tomlplusplus::tomlplusplus)
