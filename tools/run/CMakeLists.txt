metaroce_layer(run_command
  SOURCES command.cc drop_ins.cc mpi_variables.cc scratch.cc supervisor.cc verdict.cc
  USES metaroce_command
  PRIVATE metaroce metaroce_base metaroce_module metaroce_run_directory
  AS text)
