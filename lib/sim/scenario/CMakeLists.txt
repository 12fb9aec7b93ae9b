find_package(tomlplusplus REQUIRED)

# The library carries the script's text, so that it works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS plot.py)
file(READ plot.py plot_script)
file(CONFIGURE OUTPUT plot_script.inc CONTENT "R\"python(@plot_script@)python\"\n" @ONLY)

metaroce_layer(scenarios
  SOURCES faults.cc figures.cc footprint.cc ideal.cc messages.cc metrics.cc plan.cc qp_sampler.cc
          run.cc workload.cc
  TEXT command.cc document.cc json_report.cc override.cc plot.cc report.cc scenario.cc sweep.cc
  USES metaroce
  PRIVATE metaroce_base metaroce_command absl::str_format tomlplusplus::tomlplusplus)
add_library(metaroce::scenarios ALIAS metaroce_scenarios)
target_include_directories(metaroce_scenarios_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
