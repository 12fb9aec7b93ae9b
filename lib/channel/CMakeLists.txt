metaroce_layer(channel SOURCES address.cc channel.cc frame_listener.cc frame_stream.cc
               USES metaroce_headers metaroce_crypto PRIVATE metaroce_config)
