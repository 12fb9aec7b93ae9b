metaroce_layer(test_frames SOURCES frames.cc USES metaroce_headers metaroce_base absl::strings)

metaroce_test(capture_test THREADED
  SOURCES capture_provider_test.cc
  USES metaroce_provider_contract metaroce_capture metaroce_udp metaroce_test_frames)
