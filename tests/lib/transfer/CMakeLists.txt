set(uses metaroce_test_support metaroce_transfer metaroce_base)
metaroce_test(transfer_test
  SOURCES batches_test.cc connections_test.cc keyed_test.cc messages_test.cc plan_test.cc
          protocol_test.cc
  USES ${uses} THREADED)
# The thread sanitizer allows no new threads in a forked child.
metaroce_test(transfer_processes_test SOURCES processes_test.cc USES ${uses})
