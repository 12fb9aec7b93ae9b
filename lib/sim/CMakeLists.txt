metaroce_layer(sim
  SOURCES scheduler.cc sim_network.cc
  USES metaroce_headers
  PRIVATE metaroce_core metaroce_base metaroce_sim_fabric)
