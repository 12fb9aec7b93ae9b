metaroce_test(cc_test SOURCES congestion_control_test.cc USES metaroce_cc)
