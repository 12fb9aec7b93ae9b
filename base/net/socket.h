// What the receiving and the sending side both ask of sockets.

#ifndef METAROCE_BASE_NET_SOCKET_H_
#define METAROCE_BASE_NET_SOCKET_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/address.h"

namespace metaroce::udp {

inline constexpr uint32_t kLastPort = 65535;

// The most that one segmented send holds on every kernel. The bytes leave room for the UDP, IPv6
// and Ethernet headers below 64 KiB, from where a device no longer takes the send in one piece.
inline constexpr size_t kMaxSegments = 64;
inline constexpr size_t kMaxSendBytes = 65536 - 64;

// "cannot WHAT: " and the text of errno.
absl::Status SystemError(std::string_view what);

// It never blocks, and no child process has it, so its port closes when ours ends.
absl::StatusOr<UniqueFd> OpenSocket(bool ipv4);

// These return false and leave errno if they fail.
bool SetOption(const UniqueFd& socket, int level, int name, int value);
bool SetBufferSize(const UniqueFd& socket, int name, uint64_t bytes);
bool Bind(const UniqueFd& socket, const Endpoint& endpoint, uint32_t interface);

// Explains the errno of a Bind() that failed.
absl::Status BindError(const Endpoint& endpoint);

}  // namespace metaroce::udp

#endif  // METAROCE_BASE_NET_SOCKET_H_
