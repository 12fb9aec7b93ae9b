metaroce_layer(null_pair SOURCES null_pair.cc null_provider.cc USES metaroce)

find_package(benchmark QUIET)
# A sanitizer has an operator new of its own, and its figures would mean nothing.
if(benchmark_FOUND AND NOT METAROCE_SANITIZE)
  add_executable(microbenchmarks allocations.cc engine.cc wire.cc)
  target_link_libraries(microbenchmarks
    PRIVATE metaroce_null_pair metaroce_flow metaroce_wire benchmark::benchmark_main)
endif()
