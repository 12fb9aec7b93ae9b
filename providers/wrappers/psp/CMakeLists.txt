metaroce_layer(psp
  SOURCES handshake.cc handshaker.cc peers.cc psp_provider.cc
  USES metaroce_headers metaroce_crypto
  PRIVATE metaroce_wrapper absl::flat_hash_map absl::node_hash_map)
