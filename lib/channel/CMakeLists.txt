metaroce_layer(channel SOURCES address.cc channel.cc USES metaroce_headers PRIVATE metaroce_base)
