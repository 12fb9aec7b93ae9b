metaroce_test(cc_test
  SOURCES congestion_control_test.cc controller_test.cc telemetry_test.cc
  USES metaroce_cc metaroce_test_support)
metaroce_test(rate_hints_test
  SOURCES rate_hints_test.cc
  USES metaroce_cc metaroce_test_support BOTH_CONTROLLERS)
