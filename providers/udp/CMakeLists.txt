metaroce_layer(udp
  SOURCES descriptor_share.cc filter.cc host_faults.cc link_rate.cc link_watcher.cc listener.cc
          plane_names.cc planes.cc port_plan.cc receiver.cc sender.cc socket_group.cc
          source_ports.cc udp_provider.cc
  USES metaroce_base)
