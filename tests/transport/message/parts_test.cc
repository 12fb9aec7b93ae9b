// §2.3: requests of more than 65,536 packets.

#include <algorithm>
#include <chrono>
#include <vector>

#include "tests/support/scripted_peer.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint32_t kLeastMtu = 256;
constexpr size_t kPart = size_t{kLeastMtu} << 16;

// Quicker than Pattern() at these sizes. Its period is prime, so no two parts start alike.
std::vector<std::byte> LongPattern(size_t size) {
  const std::vector<std::byte> tile = Pattern(65521, 1);
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  while (bytes.size() < size) {
    bytes.insert(bytes.end(), tile.begin(),
                 tile.begin() + std::min(tile.size(), size - bytes.size()));
  }
  return bytes;
}

PairOptions Lossy(bool rc_ordering = false) {
  return {.config = {.faults = {.loss = 0.001},
                     .transport = {.mtu = kLeastMtu, .rc_ordering = rc_ordering}}};
}

void ExpectWhole(SimPair& pair, const Memory& from, const Memory& to) {
  ASSERT_TRUE(pair.Finish(0, 1));
  EXPECT_TRUE(to.bytes == from.bytes);
  ASSERT_TRUE(pair.Finish(1, 1));
  for (const Completion& completion : {pair.a.done[0], pair.b.done[0]}) {
    EXPECT_THAT(completion, Succeeded(0));
    EXPECT_EQ(completion.bytes, from.bytes.size());
  }
  EXPECT_EQ(pair.b.done[0].immediate, 7U);
}

TEST(Parts, AWritesImmediateGivesItsWholeLength) {
  SimPair pair(Lossy(true));
  Memory source(pair.a.domain, LongPattern(2 * kPart + 300));
  Memory target(pair.b.domain, source.bytes.size());
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.immediate = 7}));
  ExpectWhole(pair, source, target);
}

TEST(Parts, AReadsImmediateGivesItsWholeLength) {
  SimPair pair(Lossy());
  Memory source(pair.b.domain, LongPattern(kPart + 300));
  Memory target(pair.a.domain, source.bytes.size());
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Read(target.region, source.region.remote(), {.immediate = 7}));
  ExpectWhole(pair, source, target);
}

TEST(Parts, ASendWaitsForOneReceiveFillsItAndLeavesTheNext) {
  SimPair pair(Lossy(true));
  ASSERT_OK(pair.b.qp.Adjust({.remote_access = Access::kLocalRead}));
  Memory source(pair.a.domain, LongPattern(2 * kPart + 30001));
  Memory target(pair.b.domain, source.bytes.size(), Access::kLocalWrite);
  Memory next(pair.b.domain, 100);
  ASSERT_OK(pair.a.qp.Send(source.region, {.immediate = 7}));
  ASSERT_OK(pair.a.qp.Send(source.region.Slice(0, 5)));
  ASSERT_FALSE(pair.Finish(1, 0, 10ms));
  ASSERT_OK(pair.b.qp.Receive(target.region));
  ASSERT_OK(pair.b.qp.Receive(next.region));
  ExpectWhole(pair, source, target);
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_EQ(pair.b.done[1].bytes, 5U);
}

TEST(Parts, ASendDrawsOneSharedReceiveWhichMayBeAList) {
  SimPair pair(Lossy());
  SharedReceiveQueue shared = pair.b.domain.CreateSharedReceiveQueue().value();
  Tag sender = pair.a.qp.CreateTag(1, pair.a.cq).value();
  Tag receiver = pair.b.qp.CreateTag(1, pair.b.cq, {.shared_receives = &shared}).value();
  Memory source(pair.a.domain, LongPattern(kPart + 1000));
  Memory target(pair.b.domain, source.bytes.size());
  ASSERT_OK(
      shared.Receive({target.region.Slice(0, kPart + 1), target.region.Slice(kPart + 1, 999)}));
  ASSERT_OK(sender.Send(source.region, {.immediate = 7}));
  ExpectWhole(pair, source, target);
}

TEST(Parts, TheLastNeverOvertakesTheOthersOnAnUnorderedQueue) {
  for (const bool send : {false, true}) {
    SimPair pair({.config = {.transport = {.mtu = kLeastMtu}}, .qp = {.unordered_receives = true}});
    Memory source(pair.a.domain, LongPattern(kPart + kLeastMtu + 4));
    Memory target(pair.b.domain, source.bytes.size());
    // The last packet of the first part arrives, if it may, after all of the second.
    size_t packets = 0;
    pair.network.SetTap([&, msn = pair.a.qp.address().first_msn](SimPacket& packet) {
      if (packet.from_host != 0) return;
      const wire::Meth meth = Decode({}, 0, packet.datagram).data.meth;
      packet.drop = meth.msn.value() == msn && meth.posn == 1 && packets < 65540;
      if (meth.msn.value() != msn && !meth.retransmission) ++packets;
      if (packets >= 65535 && meth.timeout) ++packets;
    });
    ASSERT_OK(pair.b.qp.Receive(target.region));
    ASSERT_OK(send ? pair.a.qp.Send(source.region, {.immediate = 7})
                   : pair.a.qp.Write(source.region, target.region.remote(), {.immediate = 7}));
    ExpectWhole(pair, source, target);
  }
}

TEST(Parts, NothingLandsOfAWriteWhoseRangeIsWrongAtEitherEnd) {
  for (const int64_t shift : {-1, 1}) {
    SimPair pair({.config = {.transport = {.mtu = kLeastMtu}}});
    Memory source(pair.a.domain, LongPattern(kPart + 4));
    Memory target(pair.b.domain, source.bytes.size());
    RemoteBuffer wrong = target.region.remote();
    wrong.address += shift;
    pair.Watch([msn = pair.a.qp.address().first_msn](const Seen& seen, SimPacket& packet) {
      if (seen.is_data() && seen.data.meth.msn.value() == msn) packet.extra_delay = 100us;
    });
    ASSERT_OK(pair.a.qp.Write(source.region, wrong));
    ASSERT_TRUE(pair.Finish(1));
    EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, CompletionStatus::kRemoteAccessError)));
    EXPECT_TRUE(target.bytes == std::vector<std::byte>(target.bytes.size()));
  }
}

TEST(Parts, ASendLongerThanItsReceiveFailsBoth) {
  SimPair pair({.config = {.transport = {.mtu = kLeastMtu}}});
  Memory source(pair.a.domain, kPart + 2);
  Memory target(pair.b.domain, kPart + 1);
  ASSERT_OK(pair.b.qp.Receive(target.region));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, CompletionStatus::kRemoteInvalidRequest)));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(0, CompletionStatus::kLocalLengthError)));
}

TEST(Parts, AnotherImplementationIsSentNoneThatWouldEndInAWrongLength) {
  for (const bool send : {false, true}) {
    ScriptedPeer peer({.transport = {.mtu = kLeastMtu}});
    Memory source(peer.host.domain, kPart + 1);
    ASSERT_OK(send ? peer.host.qp.Send(source.region)
                   : peer.host.qp.Write(source.region, {0, 2 * kPart, 1}, {.immediate = 7}));
    EXPECT_THAT(peer.Run(), testing::IsEmpty());
    ASSERT_EQ(peer.host.Collect(), 1U);
    EXPECT_THAT(peer.host.done[0], Ended(0, CompletionStatus::kLocalLengthError));
    EXPECT_THAT(CauseOf(peer.host.done[0]), HasSubstr("at most 16777216 at MTU 256; split it"));
  }
}

TEST(Parts, AnotherImplementationsCsnInAWriteMeansNothing) {
  ScriptedPeer peer;
  Memory target(peer.host.domain, 8);
  const std::vector<std::byte> bytes = Pattern(8, 1);
  wire::DataPacket write = peer.Write(0, target.region.remote(), bytes);
  write.meth.csn = wire::Csn(0x8001);
  EXPECT_EQ(peer.Ask(write).status, wire::AckStatus::kInOrder);
  EXPECT_EQ(target.bytes, bytes);
}

}  // namespace
}  // namespace metaroce::test
