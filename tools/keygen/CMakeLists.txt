metaroce_layer(keygen_command SOURCES command.cc USES metaroce_command
               PRIVATE metaroce_config metaroce_crypto AS text)
