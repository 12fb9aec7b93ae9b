metaroce_test(conformance_test
  SOURCES inbound_test.cc outbound_test.cc rnr_test.cc
  USES metaroce_test_support BOTH_CONTROLLERS)

add_test(NAME ConformancePage.NamesOnlyTestsThatExist
  COMMAND ${CMAKE_COMMAND} -DPAGE=${PROJECT_SOURCE_DIR}/docs/conformance.md
          -DTESTS=${PROJECT_SOURCE_DIR}/tests -P ${CMAKE_CURRENT_SOURCE_DIR}/check_page.cmake)
set_tests_properties(ConformancePage.NamesOnlyTestsThatExist PROPERTIES LABELS unit)
