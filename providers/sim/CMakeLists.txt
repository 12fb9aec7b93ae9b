metaroce_layer(sim_fabric SOURCES address.cc fabric.cc options.cc sim_provider.cc topology.cc
               USES metaroce_headers metaroce_base PRIVATE metaroce_text)
