metaroce_test(address_test SOURCES address_test.cc USES metaroce_channel)
metaroce_test(channel_test SOURCES channel_test.cc USES metaroce_channel metaroce_base THREADED)
# It forks.
metaroce_test(keyed_channel_test SOURCES keyed_channel_test.cc USES metaroce_channel)
