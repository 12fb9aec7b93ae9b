metaroce_layer(capture SOURCES capture_provider.cc USES metaroce_headers PRIVATE metaroce_base)
