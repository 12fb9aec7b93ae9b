find_package(tomlplusplus REQUIRED)

metaroce_layer(config
  SOURCES controllers.cc counter_table.cc kinds.cc loose_toml.cc prefix.cc profiles.cc setting.cc
          setting_table.cc settings.cc settings_file.cc toml_advice.cc toml_file.cc wiring.cc
  USES metaroce_text
  PRIVATE metaroce_base tomlplusplus::tomlplusplus)
