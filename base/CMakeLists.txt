metaroce_layer(base
  SOURCES net/closed_ports.cc net/host_name.cc
          net/interfaces.cc net/ip_address.cc net/key_ids.cc net/loopback.cc net/netlink.cc net/routes.cc
          net/socket.cc net/socket_address.cc net/subnet.cc net/tcp.cc net/uplinks.cc net/wait.cc
          process/cores.cc process/errors.cc process/exit.cc process/fork.cc process/log.cc
          process/memory.cc
  USES metaroce_headers Threads::Threads
  PRIVATE absl::str_format absl::time)
