metaroce_layer(limit
  SOURCES bandwidth.cc latency.cc socket.cc
  USES metaroce_bench_support
  PRIVATE PkgConfig::isal)
