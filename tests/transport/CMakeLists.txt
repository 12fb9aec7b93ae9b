metaroce_test(wire_test
  SOURCES wire/codec_test.cc wire/datagram_test.cc wire/fragment_test.cc wire/mcrc_test.cc
          wire/message_run_test.cc wire/train_test.cc
  USES metaroce_wire)
metaroce_test(flow_test
  SOURCES flow/receive_tracker_test.cc flow/send_tracker_test.cc flow/timing_test.cc
  USES metaroce_flow)
metaroce_test(peer_budget_test SOURCES qp/peer_budget_test.cc USES metaroce_qp)
metaroce_test(path_test SOURCES path/paths_test.cc USES metaroce_path metaroce)
metaroce_test(message_test
  SOURCES message/errors_test.cc message/held_packets_test.cc message/ordering_test.cc
          message/overlap_test.cc message/parts_test.cc message/read_atomic_test.cc
          message/request_options_test.cc message/rnr_test.cc message/tags_test.cc
          message/best_effort_test.cc message/window_test.cc message/post_list_test.cc
  USES metaroce_message metaroce_test_support BOTH_CONTROLLERS)
metaroce_test(datagram_test SOURCES datagram/datagram_test.cc USES metaroce_test_support)
metaroce_test(transport_test
  SOURCES qp/discovery_test.cc engine_test.cc path/last_resort_test.cc path/multiport_test.cc
          peer_watch_test.cc qp/keepalive_test.cc qp/pinger_test.cc qp/receiver_test.cc
          qp/reconnect_test.cc qp/recovery_test.cc qp/train_test.cc qp/transfer_test.cc
          qp/transmitter_test.cc qp/payload_test.cc qp/long_path_test.cc
          qp/narrow_path_test.cc qp/diagnosis_test.cc qp/message_run_test.cc
  USES metaroce_test_support metaroce_wrapper BOTH_CONTROLLERS)
