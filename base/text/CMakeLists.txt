metaroce_layer(text SOURCES text.cc units.cc USES metaroce_headers PRIVATE absl::int128)
