metaroce_test(api_test
  SOURCES objects_test.cc profiles_test.cc reset_test.cc verbs_options_test.cc
  USES metaroce_test_support)
metaroce_test(progress_test
  SOURCES lifetimes_test.cc memory_signals_test.cc memory_test.cc memory_watch_test.cc
          progress_test.cc stat_test.cc
  USES metaroce_base metaroce_test_support metaroce_udp THREADED)
metaroce_test(takeover_test SOURCES takeover_test.cc USES metaroce_core)
metaroce_test(processes_test
  SOURCES exit_test.cc fork_test.cc leaving_test.cc loopback_test.cc processes_test.cc psp_test.cc
  USES metaroce_base metaroce_test_support metaroce_udp metaroce_wrapper)
metaroce_test(shards_test
  SOURCES shard_placement_test.cc shard_sharing_test.cc shard_threads_test.cc
  USES metaroce_base metaroce_test_support THREADED)
metaroce_test(shard_links_test
  SOURCES shard_links_test.cc
  USES metaroce_test_support BOTH_CONTROLLERS)
