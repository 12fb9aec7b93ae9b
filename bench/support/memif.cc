#include "bench/support/memif.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace metaroce::bench {
namespace {

constexpr uint32_t kMemifHeaderRoom = 256;
constexpr int kMemifRingLog2 = 8;

// The socket is an abstract one, and so leaves no file. Its name is public, and the secret is not.
void AddMemifs(Config& config, size_t count, bool server, uint64_t name, uint64_t secret) {
  std::string arguments = absl::StrFormat("--no-huge --no-pci -m %d", 48 + 12 * count);
  config.planes.clear();
  for (size_t i = 0; i < count; ++i) {
    absl::StrAppendFormat(
        &arguments, " --vdev=net_memif%d,role=%s,socket=metaroce-%x-%d,secret=%x,bsize=%d,rsize=%d",
        i, server ? "server" : "client", name, i, secret, config.transport.mtu + kMemifHeaderRoom,
        kMemifRingLog2);
    // From the range set aside for benchmarks (RFC 2544).
    config.planes.push_back(absl::StrFormat("net_memif%d=198.18.%d.%d/24", i, i, server ? 2 : 1));
  }
  config.dpdk_args = absl::StrFormat("%s %s", arguments, config.dpdk_args);
}

}  // namespace

absl::Status JoinByMemif(Config& client, Config& server) {
  size_t count = 1;
  if (!client.planes.empty() &&
      (client.planes.size() > 1 || !absl::SimpleAtoi(client.planes[0], &count) || count < 1 ||
       count > kMaxPlanes)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "two processes cannot share a DPDK port; with --local, give --planes a count of memif "
        "links from 1 to %d",
        kMaxPlanes));
  }
  std::array<uint64_t, 2> random = {};
  if (getentropy(random.data(), sizeof(random)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot get random numbers");
  }
  AddMemifs(client, count, /*server=*/false, random[0], random[1]);
  AddMemifs(server, count, /*server=*/true, random[0], random[1]);
  return absl::OkStatus();
}

}  // namespace metaroce::bench
