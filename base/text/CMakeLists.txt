metaroce_layer(text SOURCES table.cc text.cc units.cc USES metaroce_headers
               PRIVATE absl::int128 absl::str_format)
