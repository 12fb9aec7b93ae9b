metaroce_layer(run_command
  SOURCES command.cc drop_ins.cc supervisor.cc
  USES metaroce_command
  PRIVATE metaroce metaroce_base metaroce_module
  AS text)
