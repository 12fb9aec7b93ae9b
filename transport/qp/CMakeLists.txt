metaroce_layer(qp
  SOURCES advertiser.cc connection.cc diagnosis.cc discovery.cc echo.cc fragmenter.cc handshake.cc
          keepalive.cc mtu_agreement.cc path_mtu.cc peer_budget.cc peer_topology.cc pinger.cc receiver.cc
          recovery.cc report.cc retries.cc router.cc transmitter.cc
  USES metaroce_cc metaroce_flow metaroce_message metaroce_path)
