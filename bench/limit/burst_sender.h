// The ways to give bursts to a connected socket that has UDP_SEGMENT set.
#ifndef METAROCE_BENCH_LIMIT_BURST_SENDER_H_
#define METAROCE_BENCH_LIMIT_BURST_SENDER_H_

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "bench/limit/packet.h"

namespace metaroce::bench {

inline constexpr size_t kBurstPackets = 15;
inline constexpr size_t kBurstBytes = kBurstPackets * kLimitPacketBytes;
// More gain nothing.
inline constexpr size_t kBurstsPerSend = 2;
inline constexpr size_t kMostBurstsUnread = 32;

class BurstSender {
 public:
  // The kernel copies each burst into pages of its own.
  static absl::StatusOr<std::unique_ptr<BurstSender>> Copying();
  // The kernel keeps our pages, which are written again kMostBurstsUnread bursts later.
  static absl::StatusOr<std::unique_ptr<BurstSender>> Splicing();

  BurstSender() = default;
  BurstSender(const BurstSender&) = delete;
  BurstSender& operator=(const BurstSender&) = delete;
  virtual ~BurstSender() = default;

  // Builds kBurstsPerSend bursts and sends them.
  virtual absl::Status Send(WorkingSet& memory, int socket) = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_LIMIT_BURST_SENDER_H_
