find_path(METAROCE_GLOO_INCLUDE_DIR gloo/transport/device.h DOC "The directory that holds gloo/")
find_library(METAROCE_GLOO_LIBRARY gloo DOC "The library that holds the Gloo of those headers")
if(NOT EXISTS ${METAROCE_GLOO_INCLUDE_DIR}/gloo OR NOT EXISTS ${METAROCE_GLOO_LIBRARY})
  metaroce_leave_out(Gloo "found no libgloo with its headers")
  return()
endif()

metaroce_layer(gloo
  SOURCES adapter.cc cores.cc dispatcher.cc further_shards.cc group.cc message.cc packed_address.cc
          peer_connection.cc striped_reads.cc transfer.cc
  USES metaroce ${METAROCE_GLOO_LIBRARY}
  PRIVATE metaroce_base Threads::Threads)
target_include_directories(metaroce_gloo SYSTEM PUBLIC ${METAROCE_GLOO_INCLUDE_DIR})
add_library(metaroce::gloo ALIAS metaroce_gloo)
