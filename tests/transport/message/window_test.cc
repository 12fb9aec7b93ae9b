#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

constexpr size_t kOffset = 4096;
constexpr size_t kSize = 20'000;
constexpr Access kForWindows = Access::kLocalWrite | Access::kBindWindows;

// Host `b` has a window, and a region that gives no remote access of its own.
struct WindowPair : SimPair {
  explicit WindowPair(WindowType type) : window(b.domain.CreateWindow(type).value()) {}

  Binding binding(uint8_t variant = 1, Access access = Access::kRemoteWrite) const {
    return {window->key() ^ variant, target->region.Slice(kOffset, kSize), 0x1000, access};
  }
  static RemoteBuffer Through(const Binding& bound) {
    return {bound.remote_address, UINT64_MAX, bound.key};
  }

  // Each runs until the request that `host` has just posted completes.
  CompletionStatus Outcome(Host& host, const absl::Status& posted) {
    EXPECT_OK(posted);
    const size_t before = host.done.size();
    EXPECT_TRUE(network.RunUntil([&] { return host.Collect() > before; }, 60s));
    return host.done.back().status;
  }
  CompletionStatus Bind(const Binding& bound) { return Outcome(b, b.qp.Bind(bound)); }
  CompletionStatus Write(const RemoteBuffer& to) {
    return Outcome(a, a.qp.Write(source.region, to));
  }

  // Tries another connection, so that a refusal leaves the first as it was.
  CompletionStatus WriteOnAnotherQp(const RemoteBuffer& to) {
    QueuePair ours = a.domain.CreateQueuePair(a.cq).value();
    QueuePair theirs = b.domain.CreateQueuePair(b.cq).value();
    Connect(ours, theirs);
    return Outcome(a, ours.Write(source.region, to));
  }

  Memory source{a.domain, Pattern(kSize, 1)};
  std::optional<Memory> target{std::in_place, b.domain, 2 * kSize, kForWindows};
  std::optional<MemoryWindow> window;
};

class EitherWindow : public testing::TestWithParam<WindowType> {};
INSTANTIATE_TEST_SUITE_P(, EitherWindow, testing::Values(WindowType::kType1, WindowType::kType2));

TEST_P(EitherWindow, ServesWritesReadsAndAtomicsAtItsOwnAddress) {
  WindowPair pair(GetParam());
  const Binding bound =
      pair.binding(1, Access::kRemoteWrite | Access::kRemoteRead | Access::kRemoteAtomic);
  EXPECT_FALSE(pair.target->region.has_windows());
  ASSERT_EQ(pair.Bind(bound), kSuccess);
  EXPECT_EQ(pair.b.done[0].operation, Operation::kBind);
  EXPECT_TRUE(pair.target->region.has_windows());
  const RemoteBuffer remote = WindowPair::Through(bound);
  ASSERT_EQ(pair.Write(remote), kSuccess);
  std::vector<std::byte> expected(2 * kSize);
  std::ranges::copy(pair.source.bytes, expected.begin() + kOffset);
  EXPECT_EQ(pair.target->bytes, expected);

  const Memory copy(pair.a.domain, kSize);
  ASSERT_EQ(pair.Outcome(pair.a, pair.a.qp.Read(copy.region, remote)), kSuccess);
  EXPECT_EQ(copy.bytes, pair.source.bytes);
  const Memory original(pair.a.domain, 8);
  ASSERT_EQ(pair.Outcome(pair.a, pair.a.qp.FetchAdd(original.region, remote, 1)), kSuccess);
  EXPECT_TRUE(std::ranges::equal(original.bytes, std::span(copy.bytes).first(8)));
}

TEST_P(EitherWindow, AllowsNothingButItsKeyRangeAndAccess) {
  const std::vector<std::function<void(WindowPair&, Binding&, RemoteBuffer&)>> mistakes = {
      [](auto&, auto&, auto& to) { --to.address; }, [](auto&, auto&, auto& to) { ++to.address; },
      [](auto& pair, auto&, auto& to) { to.key = pair.window->key(); },
      [](auto& pair, auto&, auto& to) { to = pair.target->region.remote(); },
      [](auto&, auto& bound, auto&) { bound.access = Access::kRemoteRead; }};
  for (const auto& mistake : mistakes) {
    WindowPair pair(GetParam());
    Binding bound = pair.binding();
    RemoteBuffer to = WindowPair::Through(bound);
    mistake(pair, bound, to);
    ASSERT_EQ(pair.Bind(bound), kSuccess);
    EXPECT_EQ(pair.Write(to), kRemoteAccessError) << &mistake - mistakes.data();
    EXPECT_TRUE(pair.target->IsZero());
  }
}

TEST_P(EitherWindow, EndsWithItselfOrItsRegion) {
  for (const bool region : {false, true}) {
    WindowPair pair(GetParam());
    const Binding bound = pair.binding();
    ASSERT_EQ(pair.Bind(bound), kSuccess);
    ASSERT_EQ(pair.Write(WindowPair::Through(bound)), kSuccess);
    region ? pair.target.reset() : pair.window.reset();
    EXPECT_EQ(pair.Write(WindowPair::Through(bound)), kRemoteAccessError);
    EXPECT_TRUE(region || !pair.target->region.has_windows());
  }
}

TEST_P(EitherWindow, ABadBindFailsInItsTurnNamingTheCause) {
  WindowPair pair(GetParam());
  const Memory plain(pair.b.domain, kSize);
  const Memory constant(pair.b.domain, kSize, Access::kBindWindows);
  ProtectionDomain other = pair.b.device.CreateProtectionDomain();
  const MemoryWindow foreign = other.CreateWindow(GetParam()).value();
  const Binding good = pair.binding();
  const std::vector<std::pair<Binding, const char*>> binds = {
      {{good.key, plain.region, 0, good.access}, "kBindWindows"},
      {{good.key, constant.region, 0, good.access}, "kLocalWrite"},
      {{good.key, good.bytes.Slice(kSize, kSize), 0, good.access}, "outside its region"},
      {{good.key, good.bytes, 4, Access::kRemoteAtomic}, "aligned"},
      {{good.key, good.bytes, 0, Access::kLocalWrite}, "only remote"},
      {{foreign.key(), good.bytes, 0, good.access}, "no window"}};
  for (const auto& [binding, cause] : binds) {
    ASSERT_OK(pair.a.qp.Reset());
    ASSERT_OK(pair.b.qp.Reset());
    Connect(pair.a.qp, pair.b.qp);
    pair.b.done.clear();
    ASSERT_OK(pair.b.qp.Write(plain.region, pair.source.region.remote(), {.id = 1}));
    ASSERT_OK(pair.b.qp.Bind(binding, {.id = 2}));
    ASSERT_OK(pair.b.qp.Bind(good, {.id = 3}));
    ASSERT_TRUE(pair.Finish(0, 3));
    EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Ended(2, kWindowError), Ended(3, kFlushed)));
    EXPECT_THAT(CauseOf(pair.b.done[1]), HasSubstr(cause));
    EXPECT_FALSE(pair.target->region.has_windows());
  }
}

TEST_P(EitherWindow, AFencedBindWaitsForEarlierRequests) {
  WindowPair pair(GetParam());
  ASSERT_OK(pair.b.qp.Send({}, {.id = 1}));
  ASSERT_OK(pair.b.qp.Bind(pair.binding(), {.id = 2, .fence = true}));
  pair.network.RunFor(10ms);
  EXPECT_FALSE(pair.target->region.has_windows());
  ASSERT_OK(pair.a.qp.Receive({}));
  ASSERT_TRUE(pair.Finish(1, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Succeeded(2)));
  EXPECT_EQ(pair.Write(WindowPair::Through(pair.binding())), kSuccess);
}

TEST(WindowOfType1, ServesEveryQpUntilTheNextBind) {
  WindowPair pair(WindowType::kType1);
  ASSERT_EQ(pair.Bind(pair.binding(1)), kSuccess);
  EXPECT_EQ(pair.WriteOnAnotherQp(WindowPair::Through(pair.binding(1))), kSuccess);
  ASSERT_EQ(pair.Bind(pair.binding(2)), kSuccess);
  EXPECT_EQ(pair.WriteOnAnotherQp(WindowPair::Through(pair.binding(1))), kRemoteAccessError);
  EXPECT_EQ(pair.WriteOnAnotherQp(WindowPair::Through(pair.binding(2))), kSuccess);
  ASSERT_EQ(pair.Bind({.key = pair.binding(2).key}), kSuccess);
  EXPECT_EQ(pair.WriteOnAnotherQp(WindowPair::Through(pair.binding(2))), kRemoteAccessError);
  EXPECT_FALSE(pair.target->region.has_windows());
}

TEST(WindowOfType1, CannotBeInvalidatedFromEitherEnd) {
  WindowPair pair(WindowType::kType1);
  const Binding bound = pair.binding();
  ASSERT_EQ(pair.Bind(bound), kSuccess);
  ASSERT_OK(pair.b.qp.Receive({}));
  EXPECT_EQ(pair.Outcome(pair.b, pair.a.qp.Send({}, {.invalidate_key = bound.key})),
            kInvalidationError);
  EXPECT_EQ(pair.Outcome(pair.b, pair.b.qp.Invalidate(bound.key)), kWindowError);
  EXPECT_TRUE(pair.target->region.has_windows());
}

TEST(WindowOfType2, ServesOnlyItsQpAndIsNotBoundTwice) {
  WindowPair pair(WindowType::kType2);
  ASSERT_EQ(pair.Bind(pair.binding(1)), kSuccess);
  EXPECT_EQ(pair.WriteOnAnotherQp(WindowPair::Through(pair.binding(1))), kRemoteAccessError);
  EXPECT_EQ(pair.Bind(pair.binding(2)), kWindowError);
  EXPECT_EQ(pair.Write(WindowPair::Through(pair.binding(1))), kSuccess);
}

TEST(WindowOfType2, IsInvalidatedOnlyByItsQpAndWholeKey) {
  WindowPair pair(WindowType::kType2);
  ASSERT_EQ(pair.Bind(pair.binding(1)), kSuccess);
  QueuePair other = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  ASSERT_OK(other.Connect(pair.a.qp.address()));
  EXPECT_EQ(pair.Outcome(pair.b, other.Invalidate(pair.binding(1).key)), kWindowError);
  EXPECT_EQ(pair.Outcome(pair.b, pair.b.qp.Invalidate(pair.binding(2).key)), kWindowError);
  EXPECT_TRUE(pair.target->region.has_windows());
}

TEST(Reregister, ChangesTheAccessAndDomainOfAKeyInUse) {
  WindowPair pair(WindowType::kType1);
  MemoryRegion& region = pair.target->region;
  ASSERT_EQ(pair.WriteOnAnotherQp(region.remote()), kRemoteAccessError);
  ASSERT_OK(pair.b.domain.Reregister(region, kAnyAccess));
  EXPECT_EQ(pair.WriteOnAnotherQp(region.remote()), kSuccess);
  ASSERT_OK(pair.b.device.CreateProtectionDomain().Reregister(region, kAnyAccess));
  EXPECT_EQ(pair.WriteOnAnotherQp(region.remote()), kRemoteAccessError);

  EXPECT_THAT(pair.a.domain.Reregister(region, kAnyAccess),
              IsError(absl::StatusCode::kInvalidArgument, "another device"));
  ASSERT_OK(pair.b.domain.Reregister(region, kForWindows));
  ASSERT_EQ(pair.Bind(pair.binding()), kSuccess);
  EXPECT_THAT(pair.b.domain.Reregister(region, Access::kLocalRead),
              IsError(absl::StatusCode::kFailedPrecondition, "window"));
}

TEST(WindowOfType2, IsFreeAgainAfterAnInvalidationFromEitherEnd) {
  WindowPair pair(WindowType::kType2);
  ASSERT_EQ(pair.Bind(pair.binding(1)), kSuccess);
  ASSERT_EQ(pair.Outcome(pair.b, pair.b.qp.Invalidate(pair.binding(1).key)), kSuccess);
  EXPECT_FALSE(pair.target->region.has_windows());

  const Binding bound = pair.binding(2);
  ASSERT_EQ(pair.Bind(bound), kSuccess);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Write(pair.source.region, WindowPair::Through(bound), {.id = 1}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2, .invalidate_key = bound.key}));
  ASSERT_TRUE(pair.Finish(2, 4));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2)));
  EXPECT_EQ(pair.b.done[3].invalidated_key, bound.key);
  EXPECT_EQ(pair.Write(WindowPair::Through(bound)), kRemoteAccessError);
  EXPECT_EQ(pair.Bind(pair.binding(3)), kSuccess);
}

}  // namespace
}  // namespace metaroce::test
