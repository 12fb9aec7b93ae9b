#include "transport/datagram/datagram_receiver.h"

#include <array>
#include <chrono>

#include "absl/strings/str_format.h"
#include "base/net/outer_frame.h"
#include "metaroce/datagram_queue_pair.h"
#include "transport/datagram/stream.h"
#include "transport/message/refusal.h"

namespace metaroce::transport {
namespace {

constexpr size_t kMaxSources = 1 << 16;

bool IsBefore(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

std::array<std::byte, kGrhBytes> GrhOf(const Route& from, const IpAddress& to, size_t udp_bytes) {
  std::array<std::byte, kGrhBytes> grh = {};
  if (IsIpv4(from.peer.host) && IsIpv4(to)) {
    const std::span<std::byte> header = std::span(grh).last(kIpv4HeaderBytes);
    BigEndianWriter writer(header.data());
    PutIpv4Header(writer, from.peer.host, to, from.traffic_class, udp_bytes);
    PutIpv4Checksum(header.data());
  } else {
    BigEndianWriter writer(grh.data());
    PutIpv6Header(writer, from.peer.host, to, from.traffic_class, udp_bytes);
  }
  return grh;
}

}  // namespace

wire::Receipt DatagramReceiver::Handle(Time now, const wire::ControlPacket& packet,
                                       const wire::DatagramHeader& header, const Route& from) {
  const uint32_t oldest = header.sequence - header.behind;
  const SourceKey key = {from.peer.host, packet.base.source_qp, header.stream};
  const auto found = sources_.find(key);
  // Only a sender with the Q_Key can use up the table.
  Source* const source = found != sources_.end()  ? &found->second
                         : q_key_ == header.q_key ? AddSource(now, key, oldest)
                                                  : nullptr;
  if (source == nullptr) {
    if (header.behind > 0) return {.stream = header.stream, .next = oldest, .gap = true};
    ++context_.counters.datagrams_dropped;
    return {header.stream, header.sequence + 1};
  }
  source->last_heard = now;
  if (IsBefore(source->next, oldest)) source->next = oldest;
  if (IsBefore(header.sequence, source->next)) {
    ++context_.counters.duplicates_received;
  } else if (header.sequence == source->next && Take(now, packet, header, from)) {
    ++source->next;
  }
  return {.stream = header.stream,
          .next = source->next,
          .gap = IsBefore(source->next, header.sequence)};
}

DatagramReceiver::Source* DatagramReceiver::AddSource(Time now, const SourceKey& key,
                                                      uint32_t first) {
  if (now >= forgot_at_ + kStreamLifetime) {
    forgot_at_ = now;
    absl::erase_if(sources_, [&](const auto& entry) {
      return now >= entry.second.last_heard + kStreamLifetime;
    });
  }
  return sources_.size() < kMaxSources ? &(sources_[key] = {first}) : nullptr;
}

bool DatagramReceiver::Take(Time now, const wire::ControlPacket& packet,
                            const wire::DatagramHeader& header, const Route& from) {
  if (q_key_ == header.q_key && !receives_.stopped() && !engine_.drops_new_data) {
    PostedBuffers* const receive =
        receives_.posted() > 0 ? receives_.Claim(receives_.oldest()) : nullptr;
    if (receive != nullptr) {
      waits_for_receives_until_ = now + kWaitForReceives;
      Place(*receive, packet, header, from);
      return true;
    }
    if (header.wants_receipt && now < waits_for_receives_until_) return false;
  }
  ++context_.counters.datagrams_dropped;
  return true;
}

void DatagramReceiver::Place(PostedBuffers& receive, const wire::ControlPacket& packet,
                             const wire::DatagramHeader& header, const Route& from) {
  const size_t bytes = kGrhBytes + header.length;
  if (bytes > receive.size()) {
    return receives_.FailOldest(
        {CompletionStatus::kLocalLengthError,
         absl::StrFormat(
             "%s sent a datagram of %d bytes, which needs a receive of %d, not %d",
             engine_.provider.Describe(engine_.ListenerOf(from.peer, packet.base.source_qp)),
             header.length, bytes, receive.size())});
  }
  const auto fail = [&](const Refusal& refusal) {
    context_.Report(EventKind::kTagError, 0, refusal.failure, true);
    receives_.Stop(refusal.failure, receives_.oldest());
  };
  if (!receive.StillRegistered(context_, Access::kLocalWrite)) return fail(ReceiveRegionGone());
  const size_t udp_bytes = kUdpHeaderBytes + wire::kControlOverheadBytes + packet.payload.size();
  const auto message = packet.payload.subspan(wire::kDatagramHeaderBytes, header.length);
  if (!receive.Scatter(0, GrhOf(from, engine_.info.planes[from.plane].host, udp_bytes), {}) ||
      (!message.empty() && !receive.Scatter(kGrhBytes, message, {}))) {
    return fail(ReceiveMemoryGone());
  }
  Counters& counters = context_.counters;
  ++counters.datagrams_received;
  ++counters.data_packets_received;
  ++counters.planes[from.plane].packets_received;
  counters.planes[from.plane].bytes_received += header.length;
  receives_.Settle(receives_.oldest(), {.bytes = bytes,
                                        .immediate = header.immediate,
                                        .solicited = header.solicited,
                                        .source_qp_number = packet.base.source_qp});
}

}  // namespace metaroce::transport
