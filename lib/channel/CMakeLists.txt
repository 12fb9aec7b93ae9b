metaroce_layer(channel
  SOURCES address.cc channel.cc frame_stream.cc socket_address.cc tcp.cc
  USES metaroce_headers
  PRIVATE metaroce_base absl::time)
