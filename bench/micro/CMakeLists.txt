# A sanitizer has an operator new of its own, and its figures would mean nothing.
if(METAROCE_SANITIZE)
  return()
endif()

metaroce_layer(null_pair SOURCES null_pair.cc null_provider.cc USES metaroce)
metaroce_layer(allocations SOURCES allocations.cc)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(microbenchmarks engine.cc shards.cc takeover.cc wire.cc)
  target_link_libraries(microbenchmarks PRIVATE
    metaroce_allocations metaroce_bench_support metaroce_null_pair metaroce_flow metaroce_wire
    benchmark::benchmark_main)
endif()
