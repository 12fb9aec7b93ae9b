metaroce_layer(udp
  SOURCES closed_ports.cc filter.cc interfaces.cc ip_address.cc link_rate.cc link_watcher.cc
          listener.cc planes.cc receiver.cc sender.cc socket.cc source_ports.cc
          udp_provider.cc
  USES metaroce_base)
