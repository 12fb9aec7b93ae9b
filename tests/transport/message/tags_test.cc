// Tags (§10.6), and the shared receive queues that they may draw on (§3.4.1).

#include <chrono>
#include <optional>
#include <set>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using enum CompletionStatus;
using enum absl::StatusCode;

struct TagPair {
  TagPair(SimPair& pair, uint8_t number, const QueuePairOptions& at_b = {})
      : a(pair.a.qp.CreateTag(number, pair.a.cq).value()),
        b(pair.b.qp.CreateTag(number, pair.b.cq, at_b).value()) {}

  Tag a;
  Tag b;
};

TEST(Tags, All256KeepTheirOwnMessagesApartUnderFaults) {
  SimPair pair({.network = {.planes = 4}, .config = {.faults = {.loss = 0.1, .reorder = 0.2}}});
  Memory source(pair.a.domain, Pattern(256 * 5000, 1));
  Memory target(pair.b.domain, 256 * 5000);
  std::vector<TagPair> tags;
  for (size_t n = 0; n < 256; ++n) {
    if (n > 0) tags.emplace_back(pair, n);
    ASSERT_OK((n == 0 ? pair.b.qp : tags.back().b)
                  .Receive(target.region.Slice(n * 5000, 5000), {.id = n}));
    ASSERT_OK((n == 0 ? pair.a.qp : tags.back().a).Send(source.region.Slice(n * 5000, 5000)));
  }
  ASSERT_TRUE(pair.Finish(256, 256));
  EXPECT_TRUE(target.bytes == source.bytes);
  for (const Completion& completion : pair.b.done)
    EXPECT_THAT(completion, Succeeded(completion.tag));
}

TEST(Tags, ShareTheConnectionEvenly) {
  SimPair pair;
  Memory source(pair.a.domain, 8 << 20);
  Memory target(pair.b.domain, 8 << 20);
  TagPair other(pair, 7);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 1}));
  ASSERT_OK(other.a.Write(source.region.Slice(0, 1 << 20), target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(1, 0, 350us));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(2)));
}

TEST(Tags, ShareThePlacesForReadsEvenlyBesideAStreamOfWrites) {
  SimPair pair({.config = {.transport = {.max_reads = 4}}});
  Memory local(pair.a.domain, 256 << 10);
  Memory remote(pair.b.domain, 256 << 10);
  TagPair one(pair, 1);
  TagPair two(pair, 2);
  for (int i = 0; i < 200; ++i) {
    ASSERT_OK(pair.a.qp.Write(local.region, remote.region.remote(), {.signalled = false}));
    for (Tag* tag : {&one.a, &two.a}) ASSERT_OK(tag->Read(local.region, remote.region.remote()));
  }
  ASSERT_TRUE(pair.Finish(100));
  int second = 0;
  for (const Completion& completion : pair.a.done) second += completion.tag == 2 ? 1 : 0;
  EXPECT_NEAR(second, 50, 5);
}

TEST(Tags, AStalledOneBlocksNeitherTheFlowsNorOtherReads) {
  SimPair pair({.config = {.transport = {.max_reads = 2, .flows = 1}}});
  Memory local(pair.a.domain, 4 << 20);
  Memory remote(pair.b.domain, 4 << 20);
  TagPair stalled(pair, 1);
  ASSERT_OK(stalled.a.Send(local.region.Slice(0, 8)));
  for (int i = 0; i < 4; ++i)
    ASSERT_OK(stalled.a.FetchAdd(local.region.Slice(0, 8), remote.region.remote(), 0));
  ASSERT_OK(pair.a.qp.Write(local.region, remote.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Read(local.region, remote.region.remote(), {.id = 2}));
  EXPECT_FALSE(pair.Finish(3, 0, 10s));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2)));
  ASSERT_OK(stalled.b.Receive(remote.region));
  ASSERT_TRUE(pair.Finish(7));
  EXPECT_THAT(pair.a.done.back(), Succeeded(0));
}

TEST(Tags, AFailedOrDestroyedOneLeavesTheOthersRunning) {
  SimPair pair({.config = {.faults = {.loss = 0.1}, .transport = {.flows = 1}}});
  Memory source(pair.a.domain, Pattern(2 << 20, 1));
  Memory target(pair.b.domain, 2 << 20);
  Memory spare(pair.a.domain, 2 << 20);
  TagPair failing(pair, 1);
  std::optional<TagPair> dying(std::in_place, pair, 2);
  ASSERT_OK(failing.a.Write(source.region, {0, 2 << 20, 1}, {.id = 1}));
  ASSERT_OK(failing.a.Read(spare.region, target.region.remote(), {.id = 2}));
  ASSERT_OK(dying->a.Read(spare.region, target.region.remote()));
  ASSERT_TRUE(pair.Finish(2));
  {
    const Tag gone = std::move(dying->a);
  }
  pair.network.RunFor(10s);
  pair.a.Collect();
  pair.a.done.clear();

  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 3}));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(3)));
  EXPECT_TRUE(target.bytes == source.bytes);
  EXPECT_THAT(failing.a.error(), IsError(kPermissionDenied, "refused"));
  EXPECT_OK(pair.b.qp.error());
  const AsyncEvent event = pair.b.device.PollEvent().value();
  EXPECT_TRUE(event.kind == EventKind::kTagError && event.tag == 1 &&
              event.qp_number == pair.b.qp.number());
}

TEST(Tags, RequestsWaitForThePeerToCreateTheTag) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(10000, 1));
  Memory target(pair.b.domain, 10000);
  Tag tag = pair.a.qp.CreateTag(9, pair.a.cq).value();
  ASSERT_OK(tag.Write(source.region, target.region.remote()));
  EXPECT_FALSE(pair.Finish(1, 0, 10s));
  const Tag peer = pair.b.qp.CreateTag(9, pair.b.cq).value();
  ASSERT_TRUE(pair.Finish(1, 0, 2ms));
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST(Tags, EachMayHaveItsOwnFirstNumbers) {
  SimPair pair({.qp = {.first_sent = {{100, 200}}}});
  Tag tag = pair.a.qp.CreateTag(1, pair.a.cq, {.first_sent = {{65535, 7}}}).value();
  Tag peer = pair.b.qp.CreateTag(1, pair.b.cq, {.first_received = {{65535, 7}}}).value();
  pair.Watch();
  for (Tag* receiver : {&peer, static_cast<Tag*>(&pair.b.qp)}) ASSERT_OK(receiver->Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_OK(tag.Send({}));
  ASSERT_TRUE(pair.Finish(2, 2));
  std::vector<int> numbers;
  for (const Seen& seen : pair.SeenData())
    numbers.insert(numbers.end(), {seen.data.meth.msn.value(), seen.data.meth.csn.value()});
  EXPECT_THAT(numbers, ElementsAre(100, 200, 65535, 7));
}

TEST(Tags, EachOnesCdmsnIsReportedThoughTheyShareABurst) {
  SimPair pair;
  std::vector<TagPair> tags;
  pair.Watch();
  pair.network.SetPaused(1, true);
  for (uint8_t n = 1; n <= 3; ++n) {
    ASSERT_OK(tags.emplace_back(pair, n).b.Receive({}));
    ASSERT_OK(tags.back().a.Send({}));
  }
  pair.network.RunFor(100us);
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(3));
  std::set<int> reported;
  for (const Seen& seen : pair.SeenAcks()) {
    if (seen.ack.cdmsn.value() == pair.a.qp.address().first_msn) reported.insert(seen.ack.tag);
  }
  EXPECT_THAT(reported, ElementsAre(1, 2, 3));
}

TEST(Tags, KeepTheirConnectionAliveAndAreCreatedOnlyOnce) {
  SimPair pair;
  TagPair tag(pair, 1);
  EXPECT_THAT(pair.a.qp.CreateTag(1, pair.a.cq).status(), IsError(kAlreadyExists, "tag 1"));
  EXPECT_THAT(pair.a.qp.CreateTag(2, pair.a.cq, {.transport = TransportConfig()}).status(),
              IsError(kInvalidArgument, "shares"));
  {
    const QueuePair gone = std::move(pair.a.qp);
  }
  ASSERT_OK(tag.b.Receive({}));
  ASSERT_OK(tag.a.Send({}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
}

class SharedReceivesTest : public testing::Test {
 protected:
  explicit SharedReceivesTest(const PairOptions& options = {}) : pair(options) {}

  void DelayFirstSend() {
    pair.Watch([](const Seen& seen, SimPacket& packet) {
      if (seen.is_data() && seen.data.immediate == 100) packet.extra_delay = 500us;
    });
  }

  SimPair pair;
  SharedReceiveQueue shared = pair.b.domain.CreateSharedReceiveQueue({.depth = 4}).value();
  TagPair tag{pair, 1, {.shared_receives = &shared}};
};

TEST_F(SharedReceivesTest, AreTakenInArrivalOrderAndCompleteInSendingOrder) {
  DelayFirstSend();
  for (const uint32_t n : {0, 1}) {
    ASSERT_OK(shared.Receive({}, {.id = n}));
    ASSERT_OK(tag.a.Send({}, {.immediate = 100 + n}));
  }
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Succeeded(0)));
  EXPECT_EQ(pair.b.done[0].immediate, 100U);
}

TEST_F(SharedReceivesTest, ALaterMessageCannotTakeTheOnlyBuffer) {
  DelayFirstSend();
  ASSERT_OK(shared.Receive({}));
  for (const uint32_t n : {0, 1}) ASSERT_OK(tag.a.Send({}, {.immediate = 100 + n}));
  ASSERT_TRUE(pair.Finish(0, 1));
  ASSERT_OK(shared.Receive({}));
  ASSERT_TRUE(pair.Finish(2, 2, 100us)) << "an RNR-Cancel restarts the sender";
}

TEST_F(SharedReceivesTest, ThoseDrawnAreFlushedWithTheirTagAndTheRestStay) {
  DelayFirstSend();
  for (const uint32_t n : {0, 1, 2}) ASSERT_OK(shared.Receive({}, {.id = n}));
  for (const uint32_t n : {0, 1}) ASSERT_OK(tag.a.Send({}, {.immediate = 100 + n}));
  pair.network.RunFor(100us);
  {
    const Tag gone = std::move(tag.b);
  }
  TagPair other(pair, 2, {.shared_receives = &shared});
  ASSERT_OK(other.a.Send({}));
  ASSERT_TRUE(pair.Finish(0, 3));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(1, kFlushed), Ended(0, kFlushed), Succeeded(2)));
}

class AbandonedSendTest : public SharedReceivesTest {
 protected:
  // Four sends draw all four receives, and wait behind the first, which is lost.
  AbandonedSendTest() {
    pair.Watch([](const Seen& seen, SimPacket& packet) {
      packet.drop = seen.is_data() && seen.payload_bytes > 0;
    });
    for (int i = 0; i < 4; ++i) {
      EXPECT_OK(shared.Receive({}));
      EXPECT_OK(tag.a.Send(source->region.Slice(0, i == 0 ? 8 : 0)));
    }
    pair.network.RunFor(500ms);
    EXPECT_EQ(pair.b.Collect(), 0U);
  }

  void ExpectAllBackWithin(Duration limit) {
    ASSERT_TRUE(pair.Finish(0, 4, limit));
    for (const Completion& completion : pair.b.done) EXPECT_FALSE(completion.ok());
  }

  std::optional<Memory> source{std::in_place, pair.a.domain, 8};
};

TEST_F(AbandonedSendTest, GivesSharedReceivesBackIfItsTagIsDestroyed) {
  {
    const Tag gone = std::move(tag.a);
  }
  ExpectAllBackWithin(300ms);
  EXPECT_OK(pair.b.qp.error());
}

TEST_F(AbandonedSendTest, GivesSharedReceivesBackIfItFails) {
  source.reset();
  ExpectAllBackWithin(400ms);
}

TEST_F(AbandonedSendTest, GivesSharedReceivesBackIfThePeerDies) {
  pair.network.SetPaused(0, true);
  ExpectAllBackWithin(120500ms);
}

TEST_F(SharedReceivesTest, SayWhatIsWrong) {
  EXPECT_THAT(tag.b.Receive({}), IsError(kFailedPrecondition, "shared"));
  for (int i = 0; i < 4; ++i) ASSERT_OK(shared.Receive({}));
  EXPECT_THAT(shared.Receive({}), IsError(kResourceExhausted, "depth"));
  EXPECT_THAT(pair.a.domain.CreateQueuePair(pair.a.cq, {.shared_receives = &shared}).status(),
              IsError(kInvalidArgument, "same device"));
}

class LossySharedReceivesTest : public SharedReceivesTest {
 protected:
  LossySharedReceivesTest()
      : SharedReceivesTest(
            {.network = {.planes = 4}, .config = {.faults = {.loss = 0.2, .reorder = 0.3}}}) {}
};

TEST_F(LossySharedReceivesTest, ASmallPoolServesManyTagsWithoutDeadlock) {
  Memory source(pair.a.domain, 10000);
  Memory target(pair.b.domain, 10000);
  std::vector<TagPair> tags;
  for (uint8_t n = 2; n < 7; ++n) {
    tags.emplace_back(pair, n, QueuePairOptions{.shared_receives = &shared});
    for (int i = 0; i < 40; ++i) ASSERT_OK(tags.back().a.Send(source.region));
  }
  for (size_t posted = 0; posted < 200; ++posted) {
    ASSERT_TRUE(pair.Finish(0, posted - std::min<size_t>(posted, 2)));
    ASSERT_OK(shared.Receive(target.region));
  }
  ASSERT_TRUE(pair.Finish(200, 200));
  EXPECT_THAT(pair.b.done, Each(Succeeded(0)));
}

}  // namespace
}  // namespace metaroce::test
