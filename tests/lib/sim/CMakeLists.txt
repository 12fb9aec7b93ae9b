metaroce_test(sim_test
  SOURCES scheduler_test.cc sim_network_test.cc
  USES metaroce_provider_traffic metaroce_sim metaroce_sim_fabric)
