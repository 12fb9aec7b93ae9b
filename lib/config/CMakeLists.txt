find_package(tomlplusplus REQUIRED)

metaroce_layer(config
  SOURCES controllers.cc counter_table.cc key_file.cc kinds.cc loose_toml.cc prefix.cc profiles.cc
          setting.cc setting_table.cc settings.cc settings_file.cc toml_advice.cc toml_file.cc
          wiring.cc
  USES metaroce_text metaroce_crypto
  PRIVATE metaroce_base tomlplusplus::tomlplusplus)
