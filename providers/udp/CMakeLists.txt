metaroce_layer(udp
  SOURCES filter.cc link_rate.cc link_watcher.cc listener.cc planes.cc receiver.cc sender.cc
          socket_group.cc source_ports.cc udp_provider.cc
  USES metaroce_base)
