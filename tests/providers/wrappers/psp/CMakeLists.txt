metaroce_test(psp_test SOURCES psp_provider_test.cc replay_window_test.cc
              USES metaroce_psp_network)
