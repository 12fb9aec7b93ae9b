metaroce_layer(base SOURCES process/exit.cc process/fork.cc USES metaroce_headers
               PRIVATE Threads::Threads)
