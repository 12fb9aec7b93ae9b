# What needs RDMA devices. ctest does not know of it: `./run test-rxe` runs it, through suite.sh.
if(NOT TARGET metaroce_ibverbs)
  return()
endif()

metaroce_test_program(rxe_test
  SOURCES provider_test.cc
  USES metaroce_provider_contract metaroce_ibverbs metaroce_faults)
