if(NOT TARGET metaroce_gloo)
  return()
endif()

metaroce_layer(gloo_test_support SOURCES collectives.cc ranks.cc
  USES metaroce_gloo GTest::gmock
  PRIVATE metaroce_udp metaroce_wrapper
  AS apart)
# It fills and checks gigabytes. Gloo's templates take the address of an empty vector's element.
target_compile_options(metaroce_gloo_test_support PRIVATE
                       -O2 -U_GLIBCXX_ASSERTIONS -fno-sanitize=undefined)

metaroce_test(gloo_test
  SOURCES address_test.cc collectives_test.cc failures_test.cc lifetimes_test.cc silence_test.cc
          transfers_test.cc
  USES metaroce_gloo_test_support metaroce_test_helpers metaroce_udp metaroce_wrapper)
metaroce_test(gloo_threads_test SOURCES stripes_test.cc threads_test.cc
  USES metaroce_gloo_test_support metaroce_base THREADED)

if(METAROCE_BUILD_TOOLS)
  add_test(NAME Example.Regroup COMMAND example_regroup)
  set_tests_properties(Example.Regroup PROPERTIES LABELS unit TIMEOUT 300
    PASS_REGULAR_EXPRESSION "connection to rank 2.*step 5: 3 ranks sum to 4\n3 of 4 workers finished")
endif()
