// Who drives a device, on real sockets and threads. Time limits here only turn a hang into a
// failure.

#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/net/wait.h"
#include "providers/udp/udp_provider.h"
#include "tests/support/host.h"
#include "tests/support/process.h"
#include "tests/support/waiting.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 60s;

Host Open(const Config& config = {}) { return Host(Device::Open(config).value()); }

TEST(Progress, ATargetThatMakesNoCallsReceivesWrites) {
  for (const char* planes : {"1", "8", "::1"}) {
    Host a = Open({.planes = {planes}});
    Host b = Open({.planes = {planes}});
    Connect(a.qp, b.qp);
    Memory source(a.domain, Pattern(4 << 20, 1));
    Memory target(b.domain, 4 << 20);
    ASSERT_OK(a.qp.Write(source.region, target.region.remote()));
    ASSERT_THAT(a.cq.Wait(kPatience).value(), Succeeded(0));
    // The call also tells ThreadSanitizer, which cannot see through sockets, what came first.
    EXPECT_EQ(b.device.counters().data_packets_received, 1024U);
    EXPECT_TRUE(target.bytes == source.bytes);
  }
}

// Its descriptor is never readable until the first Receive(), and is then the real one.
class ChangingDescriptor final : public Provider {
 public:
  const ProviderInfo& info() const override { return udp_->info(); }
  const PortStatus& ports() const override { return udp_->ports(); }
  Outbox& outbox() override { return udp_->outbox(); }
  void Send(Time now, std::span<const Datagram> all) override { udp_->Send(now, all); }
  std::span<const Datagram> Receive(Time now) override {
    changed_ = true;
    return udp_->Receive(now);
  }
  int fd() const override { return changed_ ? udp_->fd() : silent_.fd(); }
  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const override {
    return udp_->CheckPeer(plane, peer);
  }
  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const override {
    return udp_->ListenerOf(source, instance);
  }
  std::string Describe(const Endpoint& endpoint) const override { return udp_->Describe(endpoint); }

 private:
  std::unique_ptr<Provider> udp_ = OpenUdpProvider({}).value();
  Wakeup silent_;
  bool changed_ = false;
};

TEST(Progress, TheThreadFollowsAProviderWhoseDescriptorChanges) {
  Host a = Open();
  Host b(Device::Open({.transport = {.watch_peer = false}},
                      {.provider = std::make_unique<ChangingDescriptor>()})
             .value());
  Connect(a.qp, b.qp);
  Memory source(a.domain, 8);
  Memory target(b.domain, 8);
  std::this_thread::sleep_for(250ms);  // Its thread parks, with no timer left.
  ASSERT_OK(a.qp.Write(source.region, target.region.remote()));
  EXPECT_THAT(a.cq.Wait(kPatience).value(), Succeeded(0));
}

TEST(Progress, AQpThatIsDestroyedSendsWhatItsRateLimiterHeldBack) {
  struct Crawl final : CongestionController {
    void Start(CongestionContext& qp) override { qp.parameters().rate_limit_gbps = 1e-6; }
    void Evaluate(CongestionContext& /*qp*/) override {}
  };
  Host a(Device::Open({.transport = {.congestion_control = "crawl"}},
                      {.controllers = {{"crawl", [] { return std::make_unique<Crawl>(); }}}})
             .value());
  Host b = Open({.transport = {.watch_peer = false}});
  {
    QueuePair leaving = a.domain.CreateQueuePair(a.cq).value();
    Connect(leaving, b.qp);
    // A QP that is destroyed waits only briefly for its peer's hello, so the ends meet first.
    ASSERT_OK(b.qp.Receive({}));
    ASSERT_OK(leaving.Send({}));
    ASSERT_THAT(b.cq.Wait(kPatience).value(), Succeeded(0));
    ASSERT_THAT(a.cq.Wait(kPatience).value(), Succeeded(0));
    for (int i = 0; i < 3; ++i) ASSERT_OK(b.qp.Receive({}));
    for (int i = 0; i < 3; ++i) ASSERT_OK(leaving.Send({}));
  }
  for (int i = 0; i < 3; ++i) ASSERT_THAT(b.cq.Wait(kPatience).value(), Succeeded(0));
}

TEST(Progress, AnInitiatorThatStopsCallingStillSendsAndRetransmits) {
  Host a = Open({.faults = {.loss = 0.2}});
  Host b = Open();
  Connect(a.qp, b.qp);
  Memory source(a.domain, Pattern(1 << 20, 1));
  Memory target(b.domain, 1 << 20);
  ASSERT_OK(b.qp.Receive(target.region));
  std::this_thread::sleep_for(50ms);  // Its thread parks.
  ASSERT_EQ(a.Collect(), 0U);         // And is disarmed.
  ASSERT_OK(a.qp.Send(source.region, {.more = true}));
  ASSERT_THAT(b.cq.Wait(kPatience).value(), Succeeded(0));
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Progress, TheThreadTakesOverFromACallerWhoHadAlwaysComeBack) {
  for (const bool hands_over : {false, true}) {
    Host a = Open();
    Host b = Open();
    Connect(a.qp, b.qp);
    const auto pass = [](Host& from, Host& to) {
      ASSERT_OK(to.qp.Receive({}));
      ASSERT_OK(from.qp.Send({}));
      while (to.cq.Wait(kPatience).value().operation != Operation::kReceive) {
      }
    };
    for (int i = 0; i < 200; ++i) {
      pass(a, b);
      pass(b, a);
    }
    if (hands_over) a.device.HandOver();
    Memory source(b.domain, Pattern(100, 1));
    Memory target(a.domain, 100);
    ASSERT_OK(b.qp.Write(source.region, target.region.remote()));
    while (b.cq.Wait(kPatience).value().operation != Operation::kWrite) {
    }
    EXPECT_EQ(a.device.counters().data_packets_received, 201U);
    EXPECT_EQ(target.bytes, source.bytes);
  }
}

// A busy machine can only make the write later, so this cannot fail by chance.
TEST(Progress, WithPollsOnTheThreadTakesOverOnlyAfterAPause) {
  Host a = Open();
  Host b = Open();
  a.cq = a.device.CreateCompletionQueue({.shard = 0, .polls_on = true}).value();
  a.qp = a.domain.CreateQueuePair(a.cq).value();
  Connect(a.qp, b.qp);
  Memory source(b.domain, Pattern(8, 1));
  Memory target(a.domain, 8);
  for (size_t round = 1; round <= 20; ++round) {
    ASSERT_OK(a.qp.Receive({}));
    std::this_thread::sleep_for(2ms);
    const auto first_poll = std::chrono::steady_clock::now();
    a.Collect();
    ASSERT_OK(b.qp.Send({}, {.signalled = false}));
    while (a.Collect() < round) std::this_thread::yield();
    ASSERT_OK(b.qp.Write(source.region, target.region.remote()));
    ASSERT_THAT(b.cq.Wait(kPatience).value(), Succeeded(0));
    EXPECT_GE(std::chrono::steady_clock::now() - first_poll, 900us);
  }
  EXPECT_EQ(a.device.counters().data_packets_received, 40U);
}

TEST(Progress, AManualDeviceMovesOnlyWhenCalled) {
  Host a = Open({.progress = Progress::kManual});
  Host b = Open({.progress = Progress::kManual});
  Connect(a.qp, b.qp);
  Memory source(a.domain, Pattern(100, 1));
  Memory target(b.domain, 100);
  ASSERT_OK(a.qp.Write(source.region, target.region.remote()));
  EXPECT_THAT(a.cq.Wait(20ms).status(), IsError(absl::StatusCode::kDeadlineExceeded, "20ms"));
  EXPECT_TRUE(target.IsZero());
  for (int tries = 0; tries < 5000 && a.Collect() == 0; ++tries) {
    b.device.Progress();
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_THAT(a.done, testing::ElementsAre(Succeeded(0)));
  EXPECT_EQ(target.bytes, source.bytes);
}

// Hands a device its own datagrams back one at a time, and notes each Receive() and Send().
class Trickle final : public Provider {
 public:
  explicit Trickle(std::string& calls) : calls_(calls) {}

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }
  void Send(Time /*now*/, std::span<const Datagram> datagrams) override {
    calls_ += 'S';
    for (const auto& [bytes, route] : datagrams)
      waiting_.push_back({{bytes.begin(), bytes.end()}, route});
  }
  std::span<const Datagram> Receive(Time /*now*/) override {
    if (waiting_.empty()) return {};
    calls_ += 'R';
    taken_ = std::move(waiting_.front());
    waiting_.pop_front();
    datagram_ = {taken_.first, taken_.second};
    return {&datagram_, 1};
  }
  absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override { return {}; }
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& /*endpoint*/) const override { return "itself"; }

 private:
  using Packet = std::pair<std::vector<std::byte>, Route>;

  std::string& calls_;
  ProviderInfo info_ = {.name = "trickle",
                        .planes = {{.host = {1}, .port = 1}},
                        .max_pdu = 4200,
                        .burst_bytes = 4200};
  std::vector<std::byte> memory_ = std::vector<std::byte>(1 << 20);
  Outbox outbox_{memory_};
  std::deque<Packet> waiting_;
  Packet taken_;
  Datagram datagram_;
};

// Each packet sent draws another, so the socket would never empty, and no completion be seen.
TEST(Progress, DrainingBeforeATimerDoesNotKeepSending) {
  std::string calls;
  Time now = Time() + 1h;
  Host a(Device::Open({.progress = Progress::kManual},
                      {.provider = std::make_unique<Trickle>(calls), .clock = [&] { return now; }})
             .value());
  QueuePair other = a.domain.CreateQueuePair(a.cq).value();
  Connect(a.qp, other);
  Memory source(a.domain, Pattern(1 << 20, 1));
  Memory target(a.domain, 1 << 20);
  ASSERT_OK(a.qp.Write(source.region, target.region.remote()));

  calls.clear();
  now += 500ms;
  a.device.Progress();
  EXPECT_THAT(calls, testing::StartsWith("RSRRRRRRRR"));
}

TEST(Progress, AProgramCanSleepOnACompletionQueuesDescriptor) {
  Host a = Open();
  Host b = Open();
  Connect(a.qp, b.qp);
  for (size_t round = 1; round <= 3; ++round) {
    ASSERT_OK(b.qp.Receive({}));
    const int fd = b.cq.Arm().value();
    EXPECT_FALSE(IsReadable(fd));
    ASSERT_OK(a.qp.Send({}));
    ASSERT_TRUE(IsReadable(fd, 60s));
    EXPECT_TRUE(IsReadable(b.cq.Arm().value())) << "the completion is still there";
    EXPECT_EQ(b.Collect(), round);
  }
}

TEST(Progress, AProgramCanSleepOnTheDescriptorOfEvents) {
  Host a = Open();
  Host b = Open();
  Connect(a.qp, b.qp);
  const int fd = b.device.EventFd().value();
  EXPECT_FALSE(IsReadable(fd));
  Memory source(a.domain, 8);
  ASSERT_OK(a.qp.Write(source.region, {0, 8, 1}));
  ASSERT_TRUE(IsReadable(fd, 60s));
  EXPECT_THAT(b.device.PollEvent().value().cause,
              IsError(absl::StatusCode::kPermissionDenied, "key 0x1"));
  EXPECT_FALSE(IsReadable(fd));
}

TEST(Progress, AnIdleDeviceDoesNotWake) {
  Host a = Open();
  Host b = Open();
  Connect(a.qp, b.qp);
  ASSERT_OK(b.qp.Receive({}));
  ASSERT_OK(a.qp.Send({}));
  ASSERT_THAT(a.cq.Wait(kPatience).value(), Succeeded(0));
  ASSERT_OK(a.qp.Receive({}, {.id = 1}));

  const std::jthread waiter([&] { EXPECT_THAT(a.cq.Wait().value(), Succeeded(1)); });
  // Two ticking threads would wake 2,000 times a second. A sanitizer's own thread adds about ten.
  EXPECT_TRUE(OtherThreadsComeToRest({.cores = 0.02, .wakes_per_second = 100}));
  ASSERT_OK(b.qp.Send({}));
}

// Sends numbered messages, a few at a time, on a QP and a CQ of its own.
void Converse(Host& a, Host& b, uint64_t seed) {
  constexpr size_t kSize = 5000;
  constexpr size_t kBatch = 4;
  CompletionQueue a_cq = a.device.CreateCompletionQueue().value();
  CompletionQueue b_cq = b.device.CreateCompletionQueue().value();
  QueuePair a_qp = a.domain.CreateQueuePair(a_cq).value();
  QueuePair b_qp = b.domain.CreateQueuePair(b_cq).value();
  Connect(a_qp, b_qp);
  for (uint64_t round = 0; round < 50; ++round) {
    Memory source(a.domain, Pattern(kBatch * kSize, seed + round));
    Memory target(b.domain, kBatch * kSize);
    for (size_t i = 0; i < kBatch; ++i) {
      ASSERT_OK(a_qp.Send(source.region.Slice(i * kSize, kSize), {.id = i}));
      ASSERT_OK(b_qp.Receive(target.region.Slice(i * kSize, kSize), {.id = i}));
    }
    for (size_t i = 0; i < kBatch; ++i) {
      ASSERT_THAT(b_cq.Wait(kPatience).value(), Succeeded(i));
      ASSERT_THAT(a_cq.Wait(kPatience).value(), Succeeded(i));
    }
    ASSERT_TRUE(target.bytes == source.bytes);
  }
}

TEST(Progress, ThreadsPostAndWaitOnSharedDevicesAtOnce) {
  for (const Progress progress : {Progress::kAutomatic, Progress::kManual}) {
    const Config config = {.planes = {"2"}, .faults = {.loss = 0.02, .reorder = 0.05}};
    Config target = config;
    target.progress = progress;
    Host a = Open(config);
    Host b = Open(target);
    // A manual device must go on being called after its last completion, in case the ack is lost.
    const std::jthread driver([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) b.device.Progress();
    });
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (uint64_t i = 0; i < 4; ++i) threads.emplace_back([&, i] { Converse(a, b, i * 1000); });
  }
}

}  // namespace
}  // namespace metaroce::test
