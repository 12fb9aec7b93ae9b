metaroce_layer(demo_command SOURCES command.cc USES metaroce_command
               PRIVATE metaroce_perf absl::str_format AS text)
