metaroce_layer(bench_support SOURCES memif.cc process.cc round_trips.cc USES metaroce_base
               PRIVATE absl::str_format)
