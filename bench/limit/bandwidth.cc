#include <algorithm>
#include <cerrno>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/net/socket.h"
#include "base/status.h"
#include "bench/limit/burst_sender.h"
#include "bench/limit/limit.h"
#include "bench/limit/packet.h"
#include "bench/limit/socket.h"
#include "providers/module/loader.h"

namespace metaroce::bench {
namespace {

constexpr uint64_t kBurstPayloadBytes = kBurstPackets * kLimitPayloadBytes;
constexpr uint64_t kSendPayloadBytes = kBurstsPerSend * kBurstPayloadBytes;

constexpr int kSocketBufferBytes = 4 << 20;
// What the kernel charges a socket for one burst, with a margin.
constexpr size_t kChargePerBurst = 80 << 10;

// The flow control that keeps the receive socket from overflowing, and spliced pages from being
// written before they are read. A credit is the number of payload bytes received so far, which
// makes it the measurement too.
struct Window {
  uint64_t bytes = 0;
  uint64_t credit_every_bytes = 0;
};

absl::Status Stream(Socket& socket, BurstSender& sender, const LimitOptions& options, Window window,
                    BandwidthLimit& limit) {
  WorkingSet memory(options.working_set_bytes);
  const std::span<std::byte> credit = std::as_writable_bytes(std::span(&limit.bytes, 1));
  // The first credit says that the receiver is ready.
  METAROCE_RETURN_IF_ERROR(socket.Receive(credit).status());
  const Time start = Now();
  for (uint64_t sent = 0; limit.elapsed < options.duration; limit.elapsed = Now() - start) {
    for (; sent + kSendPayloadBytes - limit.bytes <= window.bytes; sent += kSendPayloadBytes) {
      METAROCE_RETURN_IF_ERROR(sender.Send(memory, socket.fd().get()));
    }
    METAROCE_RETURN_IF_ERROR(socket.Receive(credit).status());
  }
  return absl::OkStatus();
}

absl::Status ReceiveStream(Socket& socket, const LimitOptions& options, Window window) {
  WorkingSet memory(options.working_set_bytes);
  std::vector<std::byte> burst(kBurstBytes);
  for (uint64_t received = 0;;) {
    METAROCE_RETURN_IF_ERROR(socket.Send(std::as_bytes(std::span(&received, 1))));
    for (const uint64_t due = received + window.credit_every_bytes; received < due;) {
      METAROCE_ASSIGN_OR_RETURN(const size_t size, socket.Receive(burst));
      for (size_t at = 0; at + kLimitPacketBytes <= size; at += kLimitPacketBytes) {
        if (!memory.PlacePacket(burst.data() + at)) {
          return absl::DataLossError("a packet was damaged");
        }
        received += kLimitPayloadBytes;
      }
    }
  }
}

absl::StatusOr<Window> Configure(Socket& sender, Socket& receiver) {
  if (!SetOption(sender.fd(), SOL_UDP, UDP_SEGMENT, kLimitPacketBytes) ||
      !SetOption(receiver.fd(), SOL_UDP, UDP_GRO, 1) ||
      !SetBufferSize(receiver.fd(), SO_RCVBUF, kSocketBufferBytes)) {
    return absl::ErrnoToStatus(errno, "this benchmark needs UDP_SEGMENT and UDP_GRO");
  }
  const size_t granted = GetOption(receiver.fd(), SOL_SOCKET, SO_RCVBUF);
  // The kernel may go on charging for up to a quarter of the buffer after it has been read.
  const uint64_t bursts =
      std::clamp<uint64_t>(granted / 4 * 3 / kChargePerBurst, kBurstsPerSend, kMostBurstsUnread);
  return Window{bursts * kBurstPayloadBytes, (bursts + 3) / 4 * kBurstPayloadBytes};
}

}  // namespace

absl::StatusOr<BandwidthLimit> MeasureBandwidthLimit(const LimitOptions& options, bool splice) {
  METAROCE_ASSIGN_OR_RETURN(const auto sender,
                            splice ? BurstSender::Splicing() : BurstSender::Copying());
  METAROCE_ASSIGN_OR_RETURN(auto sockets, Socket::OpenPair());
  METAROCE_ASSIGN_OR_RETURN(const Window window, Configure(sockets.first, sockets.second));
  BandwidthLimit limit;
  METAROCE_RETURN_IF_ERROR(RunBothEnds(
      options.cpus, [&] { return Stream(sockets.first, *sender, options, window, limit); },
      [&] { return ReceiveStream(sockets.second, options, window); }));
  return limit;
}

absl::StatusOr<BandwidthLimit> MeasureDpdkLimit(const LimitOptions& options) {
  const absl::StatusOr<void*> symbol =
      internal::LoadPrivateSymbol("libmetaroce-dpdk-limit.so", "metaroce_dpdk_limit");
  if (!symbol.ok()) {
    return absl::NotFoundError(
        absl::StrCat(symbol.status().message(), "; ", internal::kDpdkModule.remedy));
  }
  absl::StatusOr<BandwidthLimit> result;
  reinterpret_cast<decltype(&metaroce_dpdk_limit)>(*symbol)(options, result);
  return result;
}

}  // namespace metaroce::bench
