metaroce_test(base_test
  SOURCES containers_test.cc net_test.cc process_test.cc streak_predictor_test.cc wait_test.cc
          memory_test.cc uplinks_test.cc
  USES metaroce_base)
metaroce_test(crypto_test SOURCES crypto_test.cc USES metaroce_crypto)
