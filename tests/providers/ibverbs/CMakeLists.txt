# What needs no RDMA device. The rest is in tests/rxe.
if(NOT TARGET metaroce_ibverbs)
  return()
endif()

metaroce_test(ibverbs_test THREADED
  SOURCES framing_test.cc handle_cache_test.cc planes_test.cc
  USES metaroce_ibverbs)

# A library built with a sanitizer needs its runtime in the program, and Debian's have none.
if(METAROCE_BUILD_TOOLS AND TARGET metaroce_rdmacm AND NOT METAROCE_SANITIZE)
  set(run ${PROJECT_BINARY_DIR}/bin/metaroce run --)
  add_test(NAME IbverbsUnderTheDropIn.RefusesANativeProgram
    COMMAND ${run} ${PROJECT_BINARY_DIR}/bin/metaroce perf write_bw --local --planes metaroce0)
  add_test(NAME IbverbsUnderTheDropIn.RefusesTheDropInItself COMMAND ${run} ibv_devinfo)
  set_tests_properties(
    IbverbsUnderTheDropIn.RefusesANativeProgram IbverbsUnderTheDropIn.RefusesTheDropInItself
    PROPERTIES LABELS unit TIMEOUT 300 ENVIRONMENT METAROCE_PROVIDER=ibverbs
               PASS_REGULAR_EXPRESSION "needs rdma-core's libibverbs")
endif()
