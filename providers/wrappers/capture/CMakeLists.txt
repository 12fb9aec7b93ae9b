metaroce_layer(capture
  SOURCES capture_provider.cc outer_headers.cc pcap_file.cc
  USES metaroce_headers metaroce_base
  PRIVATE metaroce_wrapper)
