find_package(tomlplusplus REQUIRED)

# The command carries the script's text, so that it works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS plot.py)
file(READ plot.py plot_script)
file(CONFIGURE OUTPUT plot_script.inc CONTENT "R\"python(@plot_script@)python\"\n" @ONLY)

metaroce_layer(scenarios
  SOURCES faults.cc figures.cc ideal.cc messages.cc metrics.cc plan.cc run.cc workload.cc
  TEXT document.cc json_report.cc plot.cc report.cc scenario.cc
  USES metaroce
  PRIVATE metaroce_base metaroce_config absl::str_format nlohmann_json::nlohmann_json
          tomlplusplus::tomlplusplus)
target_include_directories(metaroce_scenarios_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
