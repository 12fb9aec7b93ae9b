# descriptors.h, hex.h, key_file.h, process.h and waiting.h, which bring no library of ours with them.
metaroce_layer(test_helpers USES absl::strings)

metaroce_layer(test_support
  SOURCES host.cc scripted_peer.cc sim_pair.cc writes.cc
  USES metaroce metaroce_wire GTest::gmock)

metaroce_layer(psp_network SOURCES psp_network.cc USES metaroce_psp)
