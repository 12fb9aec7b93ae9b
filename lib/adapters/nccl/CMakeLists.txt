metaroce_layer(nccl_headers USES metaroce metaroce_base)

add_library(metaroce_nccl MODULE
  connection.cc handle.cc ll128.cc log.cc node.cc plugin.cc receiver.cc sender.cc setup.cc)
metaroce_compile_as(metaroce_nccl optimised)
target_link_libraries(metaroce_nccl PRIVATE metaroce_nccl_headers Threads::Threads)
# NCCL calls dlclose(), which must not take the code from under a thread of ours.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(metaroce_nccl PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)
set_target_properties(metaroce_nccl PROPERTIES
  OUTPUT_NAME nccl-net-metaroce LINK_DEPENDS ${version_script}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
