metaroce_layer(qp
  SOURCES advertiser.cc connection.cc discovery.cc peer_topology.cc prober.cc receiver.cc report.cc
          router.cc sender.cc
  USES metaroce_cc metaroce_flow metaroce_message metaroce_path)
