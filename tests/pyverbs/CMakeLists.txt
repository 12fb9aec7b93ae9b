# Where Debian's python3-pyverbs puts rdma-core's tests.
set(suite /usr/share/doc/rdma-core/tests)
if(NOT environment STREQUAL /usr)
  metaroce_leave_out(pyverbs "conda-forge's rdma-core comes without it")
elseif(NOT EXISTS ${suite}/run_tests.py)
  metaroce_leave_out(pyverbs "found no tests of rdma-core in ${suite}")
else()
  foreach(case PassesRdmaCoresTests PassesRdmaCoresTestsUnderLoss)
    add_test(NAME Pyverbs.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/suite_test.sh
                                          $<TARGET_FILE:metaroce_cli> ${python3} ${suite} ${case})
    set_tests_properties(Pyverbs.${case} PROPERTIES
      LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77 COST 10)
  endforeach()
endif()
