// What `metaroce stat` and a device agree on.
//
// A device binds a Unix socket, opens its file with O_PATH and unlinks it. Nothing is then left to
// clean up, and a client connects through /proc/PID/fd, from any network or mount namespace.
//
// The client sends one line: "stat", "planes", "drain N" or "restore N". The answer is a line for
// each record, and ends with the record "end" or "error". A record is its kind, and then fields
// after tabs: "key=123" or "key:text". Releases may add kinds and fields.

#ifndef METAROCE_LIB_CORE_STAT_PROTOCOL_H_
#define METAROCE_LIB_CORE_STAT_PROTOCOL_H_

#include <sys/socket.h>

#include <optional>

namespace metaroce::stat_protocol {

// How the name of the socket's file begins.
inline constexpr char kSocketName[] = "metaroce-stat-";

inline std::optional<ucred> PeerOf(int socket) {
  ucred peer = {};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

inline bool MayLook(uid_t client, uid_t owner) { return client == owner || client == 0; }

}  // namespace metaroce::stat_protocol

#endif  // METAROCE_LIB_CORE_STAT_PROTOCOL_H_
