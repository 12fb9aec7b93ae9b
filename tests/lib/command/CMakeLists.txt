metaroce_test(command_test SOURCES subcommand_test.cc USES metaroce_command)
