add_subdirectory(wire)
add_subdirectory(flow)
add_subdirectory(memory)
add_subdirectory(message)
add_subdirectory(path)

metaroce_layer(transport
  SOURCES connection.cc discovery.cc engine.cc greeter.cc peer_devices.cc peer_watch.cc prober.cc
          queue_pair_table.cc reach.cc receiver.cc report.cc router.cc sender.cc unknown_peers.cc
  USES metaroce_cc metaroce_flow metaroce_message metaroce_path)
