metaroce_layer(check_command SOURCES command.cc USES metaroce_commands)
