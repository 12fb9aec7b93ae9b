find_package(CLI11 2.1 REQUIRED)

metaroce_layer(commands
  SOURCES options.cc ../demo/command.cc ../run/command.cc ../run/drop_ins.cc ../run/supervisor.cc
          ../validate/command.cc ../../bench/limit/command.cc ../../bench/perf/command.cc
          ../../lib/command/console.cc ../../lib/sim/scenario/command.cc
  USES metaroce_perf metaroce_limit metaroce_validate
  PRIVATE metaroce_module metaroce_scenarios metaroce_config absl::str_format
          nlohmann_json::nlohmann_json
  AS text)
target_include_directories(metaroce_commands PUBLIC ${PROJECT_SOURCE_DIR})

add_executable(metaroce_cli main.cc)
set_target_properties(metaroce_cli PROPERTIES OUTPUT_NAME metaroce)
target_compile_definitions(metaroce_cli PRIVATE METAROCE_VERSION="${PROJECT_VERSION}")
metaroce_compile_as(metaroce_cli text)
target_link_libraries(metaroce_cli PRIVATE metaroce_check_command metaroce_devices_command
                      metaroce_ping_command metaroce_stat_command CLI11::CLI11)
