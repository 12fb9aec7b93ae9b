metaroce_layer(flow SOURCES flow_timer.cc receive_tracker.cc send_tracker.cc USES metaroce_wire)
