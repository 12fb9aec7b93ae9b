metaroce_layer(simulation_parts
  SOURCES connection.cc draw_scenario.cc end.cc erratic.cc host.cc memory.cc model.cc
          network_faults.cc overlaps.cc pair.cc port_faults.cc scenario.cc shared_region.cc
          stream.cc work.cc workload.cc
  USES metaroce metaroce_config metaroce_test_helpers metaroce_validity absl::inlined_vector absl::str_format)

add_executable(simulation main.cc)
target_link_libraries(simulation PRIVATE metaroce_simulation_parts)
metaroce_compile_as(simulation optimised)

# Any 128 seeds in a row hold one run that is long enough for FSNs to wrap.
foreach(first 1 129 257)
  add_test(NAME Simulation.SeedsFrom${first}
           COMMAND simulation --seed ${first} --count 128 --jobs 1 --require-wraps --require-shards)
  set_tests_properties(Simulation.SeedsFrom${first} PROPERTIES LABELS transport TIMEOUT 300)
endforeach()

add_test(NAME Simulation.SeedsUnderPsp
         COMMAND simulation --psp --seed 385 --count 128 --jobs 1 --require-wraps --require-shards)
set_tests_properties(Simulation.SeedsUnderPsp PROPERTIES LABELS transport TIMEOUT 300)
