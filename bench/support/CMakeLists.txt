metaroce_layer(bench_support SOURCES process.cc round_trips.cc USES metaroce_base)
