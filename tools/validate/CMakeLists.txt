metaroce_layer(validate
  SOURCES links.cc ranks.cc run.cc
  TEXT command.cc findings.cc json_report.cc launcher.cc options.cc table.cc
  USES metaroce metaroce_command
  PRIVATE metaroce_base metaroce_module absl::str_format)

# A module, so that the command starts on a host without Gloo.
if(TARGET metaroce_gloo)
  add_library(metaroce_collectives MODULE gloo_collectives.cc)
  metaroce_compile_as(metaroce_collectives optimised)
  target_link_libraries(metaroce_collectives PRIVATE metaroce_base metaroce_validate metaroce_gloo)
  metaroce_export_only(metaroce_collectives metaroce_open_collectives)
  set_target_properties(metaroce_collectives PROPERTIES
    OUTPUT_NAME metaroce-collectives LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)
endif()
