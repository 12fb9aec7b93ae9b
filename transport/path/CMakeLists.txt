metaroce_layer(path
  SOURCES local_ports.cc paths.cc port_pairs.cc silence_watch.cc wiring.cc
  USES metaroce_base absl::str_format)
