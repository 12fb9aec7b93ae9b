metaroce_layer(bench_support SOURCES memif.cc process.cc round_trips.cc
               USES metaroce_base metaroce_command PRIVATE absl::str_format)
