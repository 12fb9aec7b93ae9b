#ifndef METAROCE_TESTS_PROVIDERS_UDP_OPEN_H_
#define METAROCE_TESTS_PROVIDERS_UDP_OPEN_H_

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "metaroce/config.h"
#include "providers/udp/udp_provider.h"

namespace metaroce::testing {

// Keeps clear of the default ports, to which other tests may still be retransmitting, and of the
// ephemeral ones. Nothing relies on these ports being free.
inline Config UdpConfig(std::vector<std::string> planes = {}) {
  return {.planes = std::move(planes),
          .udp_port = 10000 + static_cast<uint32_t>(getpid() % 64) * 256};
}

inline std::unique_ptr<Provider> OpenUdp(const Config& config = UdpConfig()) {
  auto provider = OpenUdpProvider(config);
  EXPECT_EQ(provider.status(), absl::OkStatus());
  return provider.ok() ? *std::move(provider) : nullptr;
}

}  // namespace metaroce::testing

#endif  // METAROCE_TESTS_PROVIDERS_UDP_OPEN_H_
