#include "providers/wrappers/faults/faults_provider.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <chrono>

#include "tests/providers/contract.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"

namespace metaroce::testing {
namespace {

using ::testing::ElementsAre;

constexpr size_t kMany = 20000;

// The faults are all on a plane that the suite does not use.
ProviderPair OpenWrapped() {
  const Faults faults = {.loss = 1, .planes = 1 << 9};
  return {WithFaults(OpenUdp(UdpConfig({"2"})), faults), WithFaults(OpenUdp(UdpConfig({"2"})), {})};
}

INSTANTIATE_TEST_SUITE_P(Faults, ProviderContract,
                         ::testing::Values(Subject{"AroundUdp", OpenWrapped}), SubjectName);

struct Wire {
  std::vector<Packet> packets;
  size_t calls = 0;
};

class Recorder final : public Provider {
 public:
  explicit Recorder(Wire& wire) : wire_(wire) {}

  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    ++wire_.calls;
    for (const Datagram& each : datagrams) {
      wire_.packets.push_back({Bytes(each.bytes.begin(), each.bytes.end()), each.route});
    }
  }
  std::span<const Datagram> Receive(Time /*now*/) override { return {}; }
  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }
  absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override { return {}; }
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& /*endpoint*/) const override { return ""; }

 private:
  Wire& wire_;
  ProviderInfo info_;
  Bytes memory_ = Bytes(65536);
  Outbox outbox_{memory_};
};

std::unique_ptr<Provider> Open(Wire& wire, const Faults& faults) {
  return WithFaults(std::make_unique<Recorder>(wire), faults);
}

struct Outcome : Wire {
  Counters counters;
};

Outcome Suffer(const Faults& faults, const std::vector<Packet>& packets) {
  Outcome outcome;
  auto provider = Open(outcome, faults);
  Send(*provider, packets);
  outcome.counters = CountersOf(*provider);
  provider.reset();
  return outcome;
}

std::vector<uint32_t> SortedIds(const std::vector<Packet>& packets) {
  std::vector<uint32_t> ids = IdsOf(packets);
  std::sort(ids.begin(), ids.end());
  return ids;
}

TEST(Faults, LosesItsShare) {
  const Outcome outcome = Suffer({.loss = 0.1}, MakePackets(kMany, 16, {}));
  EXPECT_NEAR(outcome.counters.faults_lost, 2000, 200);
  EXPECT_EQ(outcome.packets.size(), kMany - outcome.counters.faults_lost);
}

TEST(Faults, DuplicatesItsShare) {
  const Outcome outcome = Suffer({.duplicate = 0.1}, MakePackets(kMany, 16, {}));
  EXPECT_NEAR(outcome.counters.faults_duplicated, 2000, 200);
  EXPECT_EQ(outcome.packets.size(), kMany + outcome.counters.faults_duplicated);
  for (const Packet& packet : outcome.packets) ASSERT_EQ(packet.bytes, Pattern(IdOf(packet), 16));
}

TEST(Faults, FlipsOneBitOfItsShare) {
  const auto sent = MakePackets(kMany, 16, {});
  const Outcome outcome = Suffer({.corrupt = 0.1}, sent);
  ASSERT_EQ(outcome.packets.size(), kMany);
  uint64_t damaged = 0;
  for (size_t i = 0; i < kMany; ++i) {
    int flipped = 0;
    for (size_t at = 0; at < 16; ++at) {
      flipped +=
          std::popcount(static_cast<uint8_t>(sent[i].bytes[at] ^ outcome.packets[i].bytes[at]));
    }
    ASSERT_LE(flipped, 1);
    damaged += flipped;
  }
  EXPECT_NEAR(damaged, 2000, 200);
  EXPECT_EQ(outcome.counters.faults_corrupted, damaged);
}

TEST(Faults, ReordersItsShareAndLosesNone) {
  const auto sent = MakePackets(kMany, 16, {});
  const Outcome outcome = Suffer({.reorder = 0.1}, sent);
  EXPECT_EQ(SortedIds(outcome.packets), IdsOf(sent));
  uint32_t highest = 0;
  size_t overtaken = 0;
  for (const uint32_t id : IdsOf(outcome.packets)) {
    overtaken += id < highest ? 1 : 0;
    highest = std::max(highest, id);
  }
  EXPECT_NEAR(overtaken, 2000, 200);
  EXPECT_NEAR(outcome.counters.faults_reordered, overtaken, 10);
}

TEST(Faults, CanHitEveryDatagramInEveryWay) {
  const Outcome outcome =
      Suffer({.reorder = 1, .duplicate = 1, .corrupt = 1}, MakePackets(1000, 16, {}));
  EXPECT_EQ(outcome.packets.size(), 2000);
  EXPECT_EQ(Suffer({.corrupt = 1}, MakePackets(1, 0, {})).counters.faults_corrupted, 0);
}

TEST(Faults, ReleasesALoneDatagramAtItsDeadline) {
  const Time start(std::chrono::seconds(1));
  for (const bool by_receiving : {true, false}) {
    Wire wire;
    const auto provider = Open(wire, {.reorder = 1});
    const auto call = [&](Time now) {
      by_receiving ? void(provider->Receive(now)) : provider->Send(now, {});
    };
    Send(*provider, MakePackets(1, 16, {}, 7), start);
    const Time deadline = provider->deadline();
    EXPECT_LE(deadline, start + std::chrono::milliseconds(1));
    call(deadline - Duration(1));
    EXPECT_TRUE(wire.packets.empty());
    call(deadline);
    EXPECT_THAT(IdsOf(wire.packets), ElementsAre(7));
    EXPECT_EQ(provider->deadline(), kNever);
  }
}

TEST(Faults, SendsWhatItHasDelayedWhenDestroyed) {
  EXPECT_THAT(IdsOf(Suffer({.reorder = 1}, MakePackets(1, 16, {}, 7)).packets), ElementsAre(7));
}

TEST(Faults, SparesTheOtherPlanes) {
  std::vector<Packet> sent;
  sent.reserve(4);
  for (uint8_t plane = 0; plane < 4; ++plane)
    sent.push_back({Pattern(plane, 16), {.plane = plane}});
  EXPECT_THAT(IdsOf(Suffer({.loss = 1, .planes = 0b0110}, sent).packets), ElementsAre(0, 3));
}

TEST(Faults, ReplayFromTheSeed) {
  Faults faults = {.loss = 0.1, .reorder = 0.1, .duplicate = 0.1, .corrupt = 0.1, .seed = 7};
  const auto sent = MakePackets(1000, 16, {});
  const std::vector<Bytes> first = BytesOf(Suffer(faults, sent).packets);
  EXPECT_TRUE(BytesOf(Suffer(faults, sent).packets) == first);
  faults.seed = 8;
  EXPECT_FALSE(BytesOf(Suffer(faults, sent).packets) == first);
}

TEST(Faults, SplitNoRunOfOneRoute) {
  std::vector<Packet> sent;
  sent.reserve(60);
  for (uint16_t id = 0; id < 60; ++id) {
    sent.push_back({Pattern(id, 16), {.entropy = static_cast<uint16_t>(id / 15)}});
  }
  const Outcome outcome = Suffer({.loss = 0.2, .duplicate = 0.2, .corrupt = 0.2}, sent);
  EXPECT_EQ(outcome.calls, 1);
  EXPECT_TRUE(std::is_sorted(
      outcome.packets.begin(), outcome.packets.end(),
      [](const Packet& a, const Packet& b) { return a.route.entropy < b.route.entropy; }));
}

}  // namespace
}  // namespace metaroce::testing
