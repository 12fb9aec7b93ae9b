// Consecutive one-packet messages take a fast path at both ends (wire::MessageRun). It must send,
// accept and refuse exactly what the ordinary path would.

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/random.h"
#include "tests/support/queued_provider.h"
#include "tests/support/scripted_peer.h"

namespace metaroce::test {
namespace {

constexpr uint32_t kRunMtu = 512;
constexpr uint16_t kRunMessages = 12;
constexpr std::array<uint32_t, 6> kRunSizes = {0, 1, 8, 21, 300, kRunMtu};

struct RunOutcome {
  void Add(const Host& host) {
    for (const Completion& done : host.done) {
      completions.emplace_back(done.id, done.status, done.operation, done.bytes, done.immediate,
                               done.solicited);
    }
  }

  std::vector<std::byte> memory;
  std::vector<
      std::tuple<uint64_t, CompletionStatus, Operation, uint64_t, std::optional<uint32_t>, bool>>
      completions = {};
  std::vector<uint64_t> numbers = {};

  friend bool operator==(const RunOutcome&, const RunOutcome&) = default;
};

// Makes the packet differ from its run in one way. Returns whether to flip a bit of it later.
bool DisturbRun(Random& random, wire::DataPacket& packet, Route& route) {
  const std::vector<std::function<void()>> changes = {
      [&] { ++packet.meth.posn; },
      [&] { ++packet.meth.fsn; },
      [&] { packet.meth.fsn = packet.meth.fsn - 2; },
      [&] { ++packet.meth.msn; },
      [&] { ++packet.meth.csn; },
      [&] { packet.meth.una = packet.meth.fsn; },
      [&] { packet.meth.ack_request = false; },
      [&] { packet.meth.retransmission = true; },
      [&] { ++packet.meth.tag; },
      [&] { ++packet.base.flow; },
      [&] { ++packet.base.source_qp; },
      [&] { ++packet.base.destination_qp; },
      [&] { packet.base.opcode = wire::Opcode::kSend; },
      [&] { ++packet.reth.key; },
      [&] { packet.reth.address += uint64_t{kRunMessages} * kRunMtu; },
      [&] { packet.reth.length += 1 + random.Below(2) * kRunMtu; },
      [&] { packet.payload = packet.payload.first(packet.payload.size() * 7 / 8); },
      [&] { route.traffic_class = kEcnCongested; }};
  const size_t which = random.Below(changes.size() + 2);
  if (which < changes.size()) changes[which]();
  return which >= changes.size();
}

// Some are too short, scattered, in a region that is gone, or missing.
void PostRunReceives(Random& random, Host& host, SharedReceiveQueue* shared, Memory& memory,
                     size_t size) {
  const MemoryRegion gone = host.domain.Register(memory.bytes, kAnyAccess).value();
  const size_t count = random.Chance(0.2) ? random.Below(kRunMessages) : kRunMessages;
  for (size_t i = 0; i < count; ++i) {
    const LocalBuffer whole = (random.Chance(0.02) ? gone : memory.region)
                                  .Slice(i * kRunMtu, random.Chance(0.02) ? size / 2 : size);
    const std::array parts = {whole.Slice(whole.size / 2, whole.size - whole.size / 2),
                              whole.Slice(0, whole.size / 2)};
    const Buffers into = random.Chance(0.05) ? Buffers(parts) : Buffers(whole);
    EXPECT_OK(shared != nullptr ? shared->Receive(into, {.id = i})
                                : host.qp.Receive(into, {.id = i}));
  }
}

RunOutcome ReceiveRun(uint64_t seed, bool together) {
  Random random(seed);
  auto owned = std::make_unique<QueuedProvider>(together);
  QueuedProvider& provider = *owned;
  const Config config = {
      .progress = Progress::kManual,
      .transport = {.mtu = kRunMtu, .rc_ordering = random.Chance(0.5), .ack_delay = {}}};
  const bool unordered = !config.transport.rc_ordering && random.Chance(0.3);
  Host host(Device::Open(config, {.provider = std::move(owned),
                                  .clock = [] { return Time(std::chrono::seconds(1)); },
                                  .seed = 1})
                .value());
  SharedReceiveQueue pool = host.domain.CreateSharedReceiveQueue().value();
  SharedReceiveQueue* const shared = random.Chance(0.3) ? &pool : nullptr;
  EXPECT_OK(host.cq.Resize(random.Chance(0.1) ? 5 : 100));
  host.qp =
      host.domain
          .CreateQueuePair(host.cq, {.shared_receives = shared, .unordered_receives = unordered})
          .value();
  Address peer = host.qp.address();
  peer.qp_number = ScriptedPeer::kQpNumber;
  peer.wire_number = 0;
  // Both wrap within the run.
  peer.first_msn = 65530;
  peer.first_csn = 65533;
  EXPECT_OK(host.qp.Connect(peer));

  const uint32_t size = kRunSizes[random.Below(kRunSizes.size())];
  const std::vector<std::byte> data = Pattern(size_t{kRunMessages} * kRunMtu, seed);
  Memory memory(host.domain, data.size());
  PostRunReceives(random, host, shared, memory, size);
  using enum wire::Opcode;
  const wire::Opcode opcode =
      std::array{kSendLast, kSendImmediatePresent, kWrite, kWriteImmediatePresent}[seed % 4];
  const RemoteBuffer target = memory.region.remote();
  const double disturbed = random.Below(3) * 0.06;
  const bool solicited = size < kRunMtu && random.Chance(0.3);
  std::vector<std::vector<std::byte>> pdus(kRunMessages, std::vector<std::byte>(1024));
  for (uint16_t i = 0; i < kRunMessages; ++i) {
    wire::DataPacket packet = {
        .base = {opcode, 0, host.qp.number(), peer.qp_number},
        .meth = {.fsn = wire::Fsn(i),
                 .ack_request = true,
                 .csn = opcode == kWrite ? wire::Csn() : wire::Csn(peer.first_csn) + i,
                 .msn = wire::Msn(peer.first_msn) + i},
        .reth = {target.address + random.Below(data.size() - size), target.key, size},
        .immediate = static_cast<uint32_t>(random.Below(1U << 31)),
        .payload = std::span(data).subspan(size_t{i} * kRunMtu, size),
        .long_padding = solicited};
    Route route;
    const bool flip = random.Chance(disturbed) && DisturbRun(random, packet, route);
    pdus[i].resize(wire::Encode(packet, {}, pdus[i].data()));
    if (flip) pdus[i][random.Below(pdus[i].size())] ^= std::byte{1};
    provider.queued.push_back({pdus[i], route});
  }
  for (size_t i = 0; i < pdus.size(); ++i) host.device.Progress();
  std::array<Completion, kRunMessages> polled;
  host.done.assign(polled.begin(), polled.begin() + host.cq.Poll(polled).value_or(0));

  const Counters counters = host.device.counters();
  RunOutcome outcome = {.memory = memory.bytes,
                        .numbers = {counters.data_packets_received, counters.crc_errors,
                                    counters.planes[0].bytes_received, counters.duplicates_received,
                                    counters.ce_marks_received, counters.wrong_source_qp,
                                    counters.necessary_retransmissions_received}};
  outcome.Add(host);
  for (const Seen& seen : provider.sent) {
    if (seen.is_ack() && !seen.ack.describes_flow()) {
      outcome.numbers.push_back(static_cast<uint64_t>(seen.ack.status));
    }
  }
  if (counters.data_packets_received == kRunMessages && disturbed == 0) {
    EXPECT_EQ(provider.sent.back().ack.cumulative_fsn, wire::Fsn(kRunMessages - 1));
    EXPECT_EQ(provider.sent.back().ack.cdmsn, wire::Msn(peer.first_msn) + (kRunMessages - 1));
  }
  return outcome;
}

TEST(MessageRun, IsReceivedAsItsPacketsWouldBeOneByOne) {
  size_t whole = 0;
  size_t cut_short = 0;
  size_t damaged = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    const RunOutcome outcome = ReceiveRun(seed, /*together=*/true);
    ASSERT_TRUE(outcome == ReceiveRun(seed, /*together=*/false)) << "seed " << seed;
    ++(outcome.numbers[0] == kRunMessages ? whole : cut_short);
    damaged += outcome.numbers[1] > 0 ? 1 : 0;
  }
  EXPECT_GT(whole, 300U);
  EXPECT_GT(cut_short, 300U);
  EXPECT_GT(damaged, 50U);
}

// Changes one thing about the request, which the requests after it then keep.
void VaryRequest(Random& random, WorkRequest& request, size_t& size) {
  RequestOptions& options = request.options;
  const std::vector<std::function<void()>> changes = {
      [&] { request.operation = Operation::kSend; },
      [&] { request.operation = Operation::kWrite; },
      [&] { size = kRunSizes[random.Below(kRunSizes.size())]; },
      [&] { size = kRunMtu + 8; },
      [&] { options.immediate = options.immediate ? std::nullopt : std::optional(0U); },
      [&] { options.solicited = !options.solicited; },
      [&] { options.inline_data = !options.inline_data; }};
  changes[random.Below(changes.size())]();
}

// Streaks of like requests, to addresses that overlap. A burst of 1 has no room for a run.
RunOutcome SendRuns(uint64_t seed, size_t burst, double loss) {
  constexpr size_t kRequests = 150;
  constexpr size_t kSlot = 2 * kRunMtu;
  Random random(seed);
  SimPair pair(
      {.network = {.burst = burst},
       .config = {.faults = {.loss = loss}, .transport = {.mtu = kRunMtu, .rc_ordering = true}}});
  Memory source(pair.a.domain, Pattern(4 * kSlot, seed));
  Memory target(pair.b.domain, (kRequests + 2) * kSlot);
  // Of each message's first packet, by MSN.
  std::map<uint16_t, std::vector<uint64_t>> headers;
  const wire::Msn first_msn(pair.a.qp.address().first_msn);
  pair.Watch([&](const Seen& seen, SimPacket& /*packet*/) {
    if (!seen.is_data() || seen.data.meth.posn != 0) return;
    const wire::DataPacket& data = seen.data;
    headers[data.meth.msn.Since(first_msn)] = {static_cast<uint64_t>(seen.opcode),
                                               data.meth.csn.value(),
                                               data.meth.padding,
                                               data.reth.length,
                                               data.immediate,
                                               seen.payload_bytes};
  });

  std::vector<WorkRequest> list;
  std::vector<std::array<LocalBuffer, 2>> parts(kRequests);
  size_t receives = 0;
  size_t size = 8;
  for (WorkRequest request; list.size() < kRequests; list.push_back(request)) {
    if (random.Chance(0.15)) VaryRequest(random, request, size);
    const LocalBuffer from = source.region.Slice(random.Below(3 * kSlot), size);
    parts[list.size()] = {from.Slice(size / 2, size - size / 2), from.Slice(0, size / 2)};
    request.local = random.Chance(0.03) ? Buffers(parts[list.size()]) : Buffers(from);
    request.remote = target.region.remote().Slice(random.Below(kSlot), size);
    request.options.id = list.size();
    if (request.options.immediate) request.options.immediate = random.Below(1U << 31);
    if (request.operation == Operation::kSend || request.options.immediate) {
      EXPECT_OK(pair.b.qp.Receive(target.region.Slice((2 + receives++) * kSlot, kSlot)));
    }
  }
  EXPECT_OK(pair.a.qp.Post(list));
  EXPECT_TRUE(pair.Finish(kRequests, receives));

  RunOutcome outcome = {.memory = target.bytes};
  outcome.Add(pair.a);
  outcome.Add(pair.b);
  for (const auto& [msn, fields] : headers) {
    outcome.numbers.insert(outcome.numbers.end(), fields.begin(), fields.end());
  }
  return outcome;
}

TEST(MessageRun, IsSentAsItsRequestsWouldBeOneByOne) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const RunOutcome singly = SendRuns(seed, /*burst=*/1, /*loss=*/0);
    ASSERT_TRUE(SendRuns(seed, /*burst=*/32, /*loss=*/0) == singly) << "seed " << seed;
    ASSERT_TRUE(SendRuns(seed, /*burst=*/32, /*loss=*/0.05) == singly) << "seed " << seed;
  }
}

class RunOfWrites : public testing::Test {
 protected:
  void SetUp() override {
    // Enough to open the windows.
    Memory bulk(pair_.a.domain, target_.bytes.size());
    ASSERT_OK(pair_.a.qp.Write(bulk.region, target_.region.remote()));
    ASSERT_TRUE(pair_.Finish(1));
    pair_.a.done.clear();
    pair_.Watch();
  }

  std::vector<WorkRequest> Writes(size_t count, size_t size) const {
    return {count, {Operation::kWrite, source_.region.Slice(0, size), target_.region.remote()}};
  }

  SimPair pair_{{.network = {.burst = 16},
                 .config = {.transport = {.mtu = kRunMtu}},
                 .qp = {.send_depth = 5000}}};
  Memory source_{pair_.a.domain, Pattern(kRunMtu, 1)};
  Memory target_{pair_.b.domain, 1 << 18};
};

TEST_F(RunOfWrites, EndsBeforeAFence) {
  std::vector<WorkRequest> list = Writes(6, 8);
  list[3].options.fence = true;
  ASSERT_OK(pair_.a.qp.Post(list));
  ASSERT_TRUE(pair_.Finish(6));
  EXPECT_GT(pair_.SeenData().at(3).time, pair_.SeenAcks().at(0).time);
}

TEST_F(RunOfWrites, EndsBeforeASendThatInvalidates) {
  std::vector<WorkRequest> list(5, {Operation::kSend, source_.region.Slice(0, 8)});
  const Memory other(pair_.b.domain, 8);
  list[2].options.invalidate_key = other.region.remote().key;
  for (size_t i = 0; i < list.size(); ++i) ASSERT_OK(pair_.b.qp.Receive(target_.region));
  ASSERT_OK(pair_.a.qp.Post(list));
  ASSERT_TRUE(pair_.Finish(5, 5));
  for (size_t i = 0; i < list.size(); ++i) {
    EXPECT_EQ(pair_.b.done[i].invalidated_key, list[i].options.invalidate_key) << i;
  }
}

TEST_F(RunOfWrites, KeepsWithinTheWindowOfMessages) {
  std::optional<wire::Msn> first;
  uint32_t furthest = 0;
  pair_.Watch([&](const Seen& seen, SimPacket& packet) {
    if (!seen.is_data()) return;
    first = first.value_or(seen.data.meth.msn);
    furthest = std::max(furthest, seen.data.meth.msn.Since(*first));
    packet.drop = seen.data.meth.msn == *first;
  });
  ASSERT_OK(pair_.a.qp.Post(Writes(5000, 8)));
  EXPECT_FALSE(pair_.Finish(1, 0, std::chrono::milliseconds(100)));
  EXPECT_EQ(furthest, 4095U);
}

TEST_F(RunOfWrites, EndsBeforeARequestWhoseRegionIsGone) {
  std::vector<WorkRequest> list = Writes(6, 8);
  std::optional<Memory> gone(std::in_place, pair_.a.domain, 8);
  list[3].local = gone->region;
  list.back().options.more = true;
  ASSERT_OK(pair_.a.qp.Post(list));
  gone.reset();
  ASSERT_TRUE(pair_.Finish(6));
  EXPECT_THAT(pair_.a.done[3], Ended(0, CompletionStatus::kLocalProtectionError));
  EXPECT_EQ(pair_.SeenData().size(), 3U);
}

TEST_F(RunOfWrites, OfFullPacketsRequestsAnAckAtTheEndOfEachBurst) {
  ASSERT_OK(pair_.a.qp.Post(Writes(40, kRunMtu)));
  ASSERT_TRUE(pair_.Finish(40));
  std::map<uint16_t, bool> last_asks;
  size_t asking = 0;
  for (const Seen& seen : pair_.SeenData()) {
    last_asks[seen.data.base.flow] = seen.data.meth.ack_request;
    asking += seen.data.meth.ack_request ? 1 : 0;
  }
  EXPECT_THAT(last_asks, testing::Each(testing::Pair(testing::_, true)));
  EXPECT_LT(asking, 20U);
}

}  // namespace
}  // namespace metaroce::test
