metaroce_layer(base
  SOURCES net/closed_ports.cc net/frame_listener.cc net/frame_stream.cc
          net/interfaces.cc net/ip_address.cc net/loopback.cc net/socket.cc
          net/socket_address.cc net/tcp.cc net/wait.cc
          process/errors.cc process/exit.cc process/fork.cc process/log.cc
          net/netlink.cc net/routes.cc net/subnet.cc net/uplinks.cc
          process/memory.cc
  USES metaroce_headers Threads::Threads
  PRIVATE absl::time)
