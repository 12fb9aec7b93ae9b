// Lists, inline data, unsignalled requests and invalidation.

#include <chrono>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using enum CompletionStatus;
using enum absl::StatusCode;

// Cuts a region into pieces, and lists them last first.
std::vector<LocalBuffer> Backwards(const Memory& memory, std::initializer_list<size_t> sizes) {
  std::vector<LocalBuffer> list;
  size_t end = memory.bytes.size();
  for (const size_t size : sizes) list.push_back(memory.region.Slice(end -= size, size));
  return list;
}

std::vector<std::byte> Joined(const std::vector<LocalBuffer>& list) {
  std::vector<std::byte> bytes;
  for (const LocalBuffer& part : list) bytes.insert(bytes.end(), part.data, part.data + part.size);
  return bytes;
}

TEST(Lists, AreGatheredAndScatteredAcrossPacketsUnderFaults) {
  SimPair pair({.config = {.faults = {.loss = 0.2, .reorder = 0.2}, .transport = {.mtu = 256}}});
  Memory source(pair.a.domain, Pattern(2000, 1));
  Memory written(pair.b.domain, 2000);
  Memory received(pair.b.domain, 2000);
  Memory read(pair.a.domain, 2000);
  const std::vector<LocalBuffer> from = Backwards(source, {1, 0, 255, 700, 3, 1041});
  const std::vector<LocalBuffer> receive = Backwards(received, {513, 2, 1485});
  const std::vector<LocalBuffer> into = Backwards(read, {256, 1000, 0, 744});
  ASSERT_OK(pair.b.qp.Receive(receive));
  ASSERT_OK(pair.a.qp.Write(from, written.region.remote()));
  ASSERT_OK(pair.a.qp.Send(from));
  ASSERT_OK(pair.a.qp.Read(into, written.region.remote(), {.fence = true}));
  ASSERT_TRUE(pair.Finish(3, 1));
  EXPECT_EQ(written.bytes, Joined(from));
  EXPECT_EQ(Joined(receive), Joined(from));
  EXPECT_EQ(Joined(into), Joined(from));
}

TEST(Lists, AreCheckedInEveryPart) {
  SimPair pair;
  Memory memory(pair.a.domain, 8);
  EXPECT_THAT(pair.a.qp.Send({memory.region.local(), memory.region.Slice(4, 8)}),
              IsError(kInvalidArgument, "outside"));
  EXPECT_THAT(pair.a.qp.Send(std::vector(33, memory.region.local())),
              IsError(kInvalidArgument, "limit of 32"));
}

TEST(Inline, NeedsNoRegionAndIsResentFromItsCopy) {
  SimPair pair({.config = {.transport = {.mtu = 256}}});
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && !seen.data.meth.retransmission;
  });
  Memory target(pair.b.domain, kMaxInlineBytes);
  std::vector<std::byte> bytes = Pattern(kMaxInlineBytes + 1, 1);
  EXPECT_THAT(pair.a.qp.Send(LocalBuffer{bytes.data(), bytes.size()}, {.inline_data = true}),
              IsError(kInvalidArgument, "1024"));
  ASSERT_OK(pair.a.qp.Write({LocalBuffer{bytes.data(), 24}, LocalBuffer{bytes.data() + 24, 1000}},
                            target.region.remote(), {.inline_data = true}));
  std::fill(bytes.begin(), bytes.end(), std::byte{0});
  const bool another_region_came_and_went = pair.a.domain.Register(bytes).ok();
  ASSERT_TRUE(another_region_came_and_went);
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_EQ(target.bytes, Pattern(kMaxInlineBytes, 1));
}

TEST(Unsignalled, GivesACompletionOnlyOnFailureAndFreesItsPlace) {
  SimPair pair({.qp = {.send_depth = 2}});
  Memory source(pair.a.domain, 8);
  Memory target(pair.b.domain, 8);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 1, .signalled = false}));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(1));
  ASSERT_OK(pair.a.qp.Write(source.region, {0, 8, 1}, {.id = 3, .signalled = false}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 4, .signalled = false}));
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done,
              ElementsAre(Succeeded(2), Ended(3, kRemoteAccessError), Ended(4, kFlushed)));
}

TEST(Invalidate, EndsRemoteAccessAsTheReceiveCompletesAndNotBefore) {
  SimPair pair({.qp = {.unordered_receives = true}});
  Memory source(pair.a.domain, Pattern(8, 1));
  Memory target(pair.b.domain, 8);
  const RemoteBuffer remote = target.region.remote();
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.opcode == wire::Opcode::kWrite) packet.extra_delay = 300us;
  });
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Write(source.region, remote, {.id = 1}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2, .invalidate_key = remote.key}));
  ASSERT_OK(pair.a.qp.Write(source.region, remote, {.id = 3, .fence = true}));
  ASSERT_TRUE(pair.Finish(3, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2), Ended(3, kRemoteAccessError)));
  EXPECT_EQ(pair.b.done[0].invalidated_key, remote.key);
  EXPECT_OK(pair.b.qp.Send(target.region)) << "local access stays";
}

TEST(Invalidate, WaitsForAnEarlierReadOfThatRegion) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(4 << 20, 1));
  Memory into(pair.a.domain, 4 << 20);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2, .invalidate_key = source.region.remote().key}));
  ASSERT_TRUE(pair.Finish(2, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2)));
}

TEST(Invalidate, NeedsItsPermission) {
  SimPair pair;
  Memory target(pair.b.domain, 8, Access::kRemoteWrite);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}, {.invalidate_key = target.region.remote().key}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteAccessError)));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(0, kInvalidationError)));
}

TEST(Options, ThatDoNotGoTogetherAreRefused) {
  SimPair pair;
  Memory memory(pair.a.domain, 8);
  QueuePair& qp = pair.a.qp;
  EXPECT_THAT(qp.Send({}, {.immediate = 1, .invalidate_key = 2}),
              IsError(kInvalidArgument, "invalidate"));
  EXPECT_THAT(qp.Write({}, {}, {.invalidate_key = 2}), IsError(kInvalidArgument, "invalidate"));
  EXPECT_THAT(qp.Read({}, {}, {.inline_data = true}), IsError(kInvalidArgument, "inline"));
  EXPECT_THAT(qp.FetchAdd(memory.region, {0, 8, 1}, 1, {.immediate = 1}),
              IsError(kInvalidArgument, "immediate"));
}

}  // namespace
}  // namespace metaroce::test
