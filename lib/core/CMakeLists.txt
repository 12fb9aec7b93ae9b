add_subdirectory(stat)

metaroce_layer(core
  SOURCES completion_queue.cc datagram_queue_pair.cc device.cc device_state.cc driver.cc
          progress_thread.cc protection_domain.cc queue_pair.cc names.cc open_provider.cc regions.cc shard.cc
          shards.cc shared_receive_queue.cc stat/answer.cc
          stat/server.cc states.cc tag.cc
          memory/device_memory.cc memory/fault_handler.cc memory/first_copy.cc
          memory/unmap_events.cc memory/unmap_watcher.cc
  USES metaroce_headers
  PRIVATE metaroce_capture metaroce_faults metaroce_module metaroce_config metaroce_psp
          metaroce_transport metaroce_udp absl::node_hash_map Threads::Threads ${CMAKE_DL_LIBS})
