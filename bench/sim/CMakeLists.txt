find_package(tomlplusplus REQUIRED)

# The command carries the script's text, so that it works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS plot.py)
file(READ plot.py plot_script)
file(CONFIGURE OUTPUT plot_script.inc CONTENT "R\"python(@plot_script@)python\"\n" @ONLY)

metaroce_layer(scenarios
  SOURCES document.cc faults.cc figures.cc ideal.cc json_report.cc messages.cc metrics.cc plan.cc
          plot.cc report.cc run.cc scenario.cc workload.cc
  USES metaroce
  PRIVATE metaroce_bench_support metaroce_settings absl::str_format nlohmann_json::nlohmann_json
          tomlplusplus::tomlplusplus)
target_include_directories(metaroce_scenarios PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# These only read and write text, and optimising their libraries would take longer than the rest.
set_source_files_properties(document.cc json_report.cc scenario.cc PROPERTIES COMPILE_OPTIONS -O0)
