metaroce_layer(base
  SOURCES net/wait.cc process/exit.cc process/fork.cc process/log.cc
  USES metaroce_headers Threads::Threads
  PRIVATE absl::time)
