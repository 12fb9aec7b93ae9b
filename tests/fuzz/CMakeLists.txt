metaroce_layer(fuzz_support
  SOURCES arena.cc distort.cc ledger.cc peer.cc program.cc
  USES metaroce metaroce_psp_network metaroce_wire)

add_custom_target(fuzzers)

# NAME_fuzz.cc becomes a libFuzzer program with METAROCE_FUZZ, and otherwise an ordinary test that
# tries `seeds` random inputs of fewer than `bytes` bytes.
function(metaroce_fuzzer name suite seeds bytes)
  if(METAROCE_FUZZ)
    add_executable(${name}_fuzz ${name}_fuzz.cc)
    set_target_properties(${name}_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
    target_link_libraries(${name}_fuzz PRIVATE metaroce_fuzz_support)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name}_fuzz)
  else()
    metaroce_test(${name}_fuzz_test SOURCES ${name}_fuzz.cc seeded_test.cc USES metaroce_fuzz_support)
    target_compile_definitions(${name}_fuzz_test PRIVATE
      METAROCE_FUZZ_SUITE=${suite} METAROCE_FUZZ_SEEDS=${seeds} METAROCE_FUZZ_BYTES=${bytes})
  endif()
endfunction()

metaroce_fuzzer(datagram DatagramFuzz 1000 2048)
metaroce_fuzzer(decoder DecoderFuzz 20000 128)
metaroce_fuzzer(engine EngineFuzz 3000 2048)
metaroce_fuzzer(psp PspFuzz 1000 2048)
