// Consecutive packets of one message that arrive together take a fast path (wire::Train). It must
// accept and refuse exactly the packets that the ordinary path would.

#include <chrono>
#include <functional>
#include <vector>

#include "base/random.h"
#include "tests/support/queued_provider.h"
#include "tests/support/scripted_peer.h"

namespace metaroce::test {
namespace {

constexpr size_t kTrainMtu = 256;
constexpr uint16_t kTrainPackets = 12;

using Bytes = std::vector<std::byte>;

struct TrainOutcome {
  Bytes memory;
  std::vector<std::pair<CompletionStatus, uint64_t>> completions;
  std::vector<uint64_t> counts;
  std::vector<wire::AckStatus> naks;
  wire::Fsn acknowledged = {};

  friend bool operator==(const TrainOutcome&, const TrainOutcome&) = default;
};

// Makes the packet differ from its train in one way. Returns whether to flip a bit of it later.
bool Disturb(Random& random, wire::DataPacket& packet, Route& route) {
  const std::vector<std::function<void()>> changes = {
      [&] { ++packet.meth.posn; },
      [&] { packet.meth.posn = random.Below(2 * kTrainPackets); },
      [&] { ++packet.meth.fsn; },
      [&] { packet.meth.fsn = packet.meth.fsn - 2; },
      [&] { ++packet.meth.msn; },
      [&] { ++packet.meth.csn; },
      [&] { packet.meth.una = packet.meth.fsn; },
      [&] { packet.meth.ack_request = true; },
      [&] { ++packet.meth.tag; },
      [&] { ++packet.base.flow; },
      [&] { ++packet.base.source_qp; },
      [&] { ++packet.reth.key; },
      [&] { ++packet.reth.address; },
      [&] { packet.reth.length += kTrainMtu; },
      [&] { packet.meth.retransmission = true; },
      [&] { packet.payload = packet.payload.first(kTrainMtu - 4); },
      [&] { route.traffic_class = kEcnCongested; }};
  const size_t which = random.Below(changes.size() + 2);
  if (which < changes.size()) changes[which]();
  return which >= changes.size();
}

// A send, a write or a read response of kTrainPackets, and some beyond its end.
TrainOutcome ReceiveTrain(uint64_t seed, bool together) {
  Random random(seed);
  auto owned = std::make_unique<QueuedProvider>(together);
  QueuedProvider& provider = *owned;
  const Config config = {.progress = Progress::kManual,
                         .transport = {.mtu = kTrainMtu,
                                       .accept_send_without_last = random.Chance(0.3),
                                       .rc_ordering = random.Chance(0.5),
                                       .ack_delay = {}}};
  Host host(Device::Open(config, {.provider = std::move(owned),
                                  .clock = [] { return Time(std::chrono::seconds(1)); },
                                  .seed = 1})
                .value());
  Address peer = host.qp.address();
  peer.qp_number = ScriptedPeer::kQpNumber;
  peer.wire_number = 0;
  peer.first_msn = peer.first_csn = 0;
  EXPECT_OK(host.qp.Connect(peer));

  const size_t size = kTrainPackets * kTrainMtu;
  const Bytes data = Pattern(2 * size, seed);
  Memory memory(host.domain, 3 * size);
  const wire::Opcode opcode =
      std::array{wire::Opcode::kSend, wire::Opcode::kWrite, wire::Opcode::kReadResponse}[seed % 3];
  const bool read = opcode == wire::Opcode::kReadResponse;
  const LocalBuffer middle = memory.region.Slice(size, size);
  const std::array<LocalBuffer, 2> parts = {memory.region.Slice(2 * size, 1000),
                                            memory.region.Slice(0, size - 1000)};
  const Buffers into = random.Chance(0.2) ? Buffers(parts) : Buffers(middle);
  EXPECT_OK(read ? host.qp.Read(into, {.size = size}) : host.qp.Receive(into));

  std::vector<Bytes> pdus(kTrainPackets + random.Below(2) * 3, Bytes(1024));
  const RemoteBuffer target = memory.region.remote();
  const double disturbed = random.Below(3) * 0.08;
  // Sometimes the message starts in its middle, or again from its beginning.
  const size_t first = random.Chance(0.2) ? random.Below(kTrainPackets) : 0;
  const size_t lap = random.Chance(0.3) ? kTrainPackets - random.Below(3) : pdus.size();
  for (size_t i = 0; i < pdus.size(); ++i) {
    const auto posn = static_cast<uint16_t>((first + i) % lap);
    const bool ends = opcode == wire::Opcode::kSend && posn + 1 == kTrainPackets && seed % 5 != 0;
    wire::DataPacket packet = {
        .base = {ends ? wire::Opcode::kSendLast : opcode, 0, host.qp.number(), peer.qp_number},
        .meth = {.fsn = wire::Fsn(static_cast<uint16_t>(i)),
                 .ack_request = i + 1 == pdus.size(),
                 .posn = posn,
                 .msn = wire::Msn(read ? host.qp.address().first_msn : 0)},
        .reth = {target.address + size, target.key, size},
        .payload = std::span(data).subspan(posn * kTrainMtu, kTrainMtu)};
    Route route;
    const bool flip = random.Chance(disturbed) && Disturb(random, packet, route);
    pdus[i].resize(wire::Encode(packet, {}, pdus[i].data()));
    if (flip) pdus[i][random.Below(pdus[i].size())] ^= std::byte{1};
    provider.queued.push_back({pdus[i], route});
  }
  for (size_t i = 0; i < pdus.size(); ++i) host.device.Progress();
  host.Collect();

  const Counters counters = host.device.counters();
  TrainOutcome outcome = {
      .memory = memory.bytes,
      .completions = {},
      .counts = {counters.data_packets_received, counters.planes[0].bytes_received,
                 counters.crc_errors, counters.duplicates_received, counters.ce_marks_received,
                 counters.wrong_source_qp, counters.necessary_retransmissions_received},
      .naks = {}};
  for (const Completion& done : host.done)
    outcome.completions.emplace_back(done.status, done.bytes);
  for (const Seen& seen : provider.sent) {
    if (!seen.is_ack()) continue;
    if (!seen.ack.describes_flow()) outcome.naks.push_back(seen.ack.status);
    if (seen.ack.describes_flow() && disturbed == 0 && pdus.size() == kTrainPackets) {
      outcome.acknowledged = seen.ack.cumulative_fsn;
    }
  }
  return outcome;
}

TEST(Train, EndsAsItsPacketsWouldOneByOne) {
  size_t whole = 0;
  size_t refused = 0;
  size_t damaged = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    const TrainOutcome outcome = ReceiveTrain(seed, /*together=*/true);
    ASSERT_TRUE(outcome == ReceiveTrain(seed, /*together=*/false)) << "seed " << seed;
    whole += outcome.counts[0] == kTrainPackets ? 1 : 0;
    refused += outcome.naks.empty() ? 0 : 1;
    damaged += outcome.counts[2] > 0 ? 1 : 0;
  }
  EXPECT_GT(whole, 300U);
  EXPECT_GT(refused, 300U);
  EXPECT_GT(damaged, 50U);
}

}  // namespace
}  // namespace metaroce::test
