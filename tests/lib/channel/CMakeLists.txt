metaroce_test(address_test SOURCES address_test.cc USES metaroce_channel)
metaroce_test(channel_test SOURCES channel_test.cc USES metaroce_channel metaroce_base THREADED)
