metaroce_layer(ping_command SOURCES command.cc USES metaroce_commands)
