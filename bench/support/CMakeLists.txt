metaroce_layer(bench_support SOURCES ends.cc process.cc round_trips.cc
               USES metaroce metaroce_base metaroce_command
               PRIVATE absl::str_format)
