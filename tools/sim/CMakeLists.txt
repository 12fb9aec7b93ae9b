metaroce_layer(sim_command SOURCES command.cc USES metaroce_command PRIVATE metaroce_scenarios
               AS text)
