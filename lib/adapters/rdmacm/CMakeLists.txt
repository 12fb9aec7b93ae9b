find_path(METAROCE_RDMACM_INCLUDE_DIR rdma/rdma_cma.h)
if(NOT METAROCE_RDMACM_INCLUDE_DIR OR NOT TARGET metaroce_verbs)
  metaroce_leave_out(librdmacm "the drop-in needs rdma-core's headers (librdmacm-dev)")
  return()
endif()

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

metaroce_layer(rdmacm_headers USES metaroce_config)
add_library(metaroce_rdmacm SHARED
  addrinfo.cc backup_sockets.cc connection.cc datagrams.cc device.cc endpoint_calls.cc exchange.cc
  id.cc id_calls.cc lookup.cc manager.cc message.cc negotiation.cc plane_advice.cc port.cc
  reactor.cc refused.cc settings.cc stream.cc tcp_port.cc udp_port.cc)
metaroce_compile_as(metaroce_rdmacm optimised)
target_include_directories(metaroce_rdmacm SYSTEM PUBLIC ${METAROCE_RDMACM_INCLUDE_DIR})
target_link_libraries(metaroce_rdmacm PUBLIC metaroce_verbs
                      PRIVATE metaroce_rdmacm_headers Threads::Threads)
# dlclose() must not take the code from under our thread.
target_link_options(metaroce_rdmacm PRIVATE LINKER:--version-script=${version_script}
                    LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--as-needed)
set_target_properties(metaroce_rdmacm PROPERTIES
  OUTPUT_NAME rdmacm SOVERSION 1 LINK_DEPENDS ${version_script}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/metaroce
  INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
