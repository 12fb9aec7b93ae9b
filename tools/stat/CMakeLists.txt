metaroce_layer(stat_command SOURCES command.cc USES metaroce_commands)
