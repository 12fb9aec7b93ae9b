metaroce_layer(sim_fabric SOURCES fabric.cc sim_provider.cc
               USES metaroce_headers PRIVATE metaroce_base)
