metaroce_layer(limit
  SOURCES bandwidth.cc burst_sender.cc latency.cc socket.cc
  TEXT command.cc
  USES metaroce_bench_support metaroce_wire
  PRIVATE metaroce_module absl::str_format)

if(TARGET PkgConfig::dpdk)
  add_library(metaroce_dpdk_limit MODULE dpdk_limit.cc)
  target_link_libraries(metaroce_dpdk_limit PRIVATE metaroce_limit PkgConfig::dpdk)
  metaroce_export_only(metaroce_dpdk_limit metaroce_dpdk_limit)
  set_target_properties(metaroce_dpdk_limit PROPERTIES
    OUTPUT_NAME metaroce-dpdk-limit LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce)
endif()
