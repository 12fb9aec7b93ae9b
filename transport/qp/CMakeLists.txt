metaroce_layer(qp
  SOURCES connection.cc discovery.cc greeter.cc prober.cc reach.cc receiver.cc report.cc router.cc
          sender.cc
  USES metaroce_cc metaroce_flow metaroce_message metaroce_path)
