# What needs RDMA devices. ctest does not know of it: `./run test-rxe` runs it, through suite.sh.
if(NOT TARGET metaroce_ibverbs)
  return()
endif()

add_executable(rxe_test provider_test.cc)
target_link_libraries(rxe_test PRIVATE metaroce_provider_contract metaroce_ibverbs metaroce_faults
                      GTest::gmock GTest::gtest_main)
target_compile_options(rxe_test PRIVATE -O1)
set_target_properties(rxe_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
