metaroce_layer(devices_command SOURCES command.cc USES metaroce_commands)
