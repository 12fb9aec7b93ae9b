add_subdirectory(wire)
add_subdirectory(flow)
add_subdirectory(memory)
add_subdirectory(message)
add_subdirectory(path)
add_subdirectory(qp)
add_subdirectory(datagram)

metaroce_layer(transport
  SOURCES engine.cc peer_devices.cc peer_watch.cc queue_pair_table.cc unknown_peers.cc
  USES metaroce_datagram metaroce_qp absl::flat_hash_set)
