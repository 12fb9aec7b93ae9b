metaroce_test(field_test
  SOURCES cycles_test.cc full_queue_test.cc long_message_test.cc mtu_test.cc
  USES metaroce_test_support BOTH_CONTROLLERS)
metaroce_test(threads_test SOURCES threads_test.cc USES metaroce_test_support BOTH_CONTROLLERS THREADED)
