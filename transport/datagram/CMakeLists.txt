metaroce_layer(datagram
  SOURCES datagram_qps.cc datagram_receiver.cc datagram_sender.cc stream.cc
  USES metaroce_qp absl::node_hash_map)
