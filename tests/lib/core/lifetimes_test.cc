// Objects are made, reset, aborted, reported on and destroyed in any order under traffic. It is
// above all for AddressSanitizer.

#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/random.h"
#include "tests/support/host.h"
#include "tests/support/stat.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kRegionBytes = 1 << 15;

// A closed QP has no tags left, and so no queues to report on.
void CheckStat() {
  for (const std::string& path : StatSockets()) {
    const std::string answer = AnswerTo(path, "stat\n");
    ASSERT_THAT(answer, testing::EndsWith("\nend\n"));
    for (const std::string& qp : std::vector<std::string>(absl::StrSplit(answer, "\nqp\t"))) {
      if (qp.find("state:closed") == std::string::npos) continue;
      ASSERT_THAT(qp, testing::Not(testing::HasSubstr("\ntag\t")));
    }
  }
}

// Each on the heap by itself, so that a sanitizer sees when it has gone.
template <typename Object>
class Pool {
 public:
  Object* Add(absl::StatusOr<Object> made) {
    if (!made.ok()) return nullptr;
    return objects_.emplace_back(std::make_unique<Object>(*std::move(made))).get();
  }
  Object* Pick(Random& random) const {
    return objects_.empty() ? nullptr : objects_[random.Below(objects_.size())].get();
  }
  void DestroyOne(Random& random) {
    if (!objects_.empty()) objects_.erase(objects_.begin() + random.Below(objects_.size()));
  }
  bool empty() const { return objects_.empty(); }

 private:
  std::vector<std::unique_ptr<Object>> objects_;
};

struct Side {
  explicit Side(uint64_t seed) {
    Config config;
    config.planes = {"2"};
    config.progress = Progress::kManual;
    config.linger = {};
    config.faults = {.loss = 0.03, .reorder = 0.1, .duplicate = 0.02, .seed = seed};
    config.transport.mtu = 1024;
    config.transport.fail_on_overflow = seed % 3 == 0;
    config.transport.rc_ordering = seed % 4 < 2;
    domain.Add(device.Add(Device::Open(config))->CreateProtectionDomain());
  }

  bool empty() const {
    return device.empty() && domain.empty() && cqs.empty() && shared.empty() && regions.empty() &&
           qps.empty() && tags.empty();
  }

  Pool<Device> device;
  Pool<ProtectionDomain> domain;
  Pool<CompletionQueue> cqs;
  Pool<SharedReceiveQueue> shared;
  Pool<Memory> regions;
  Pool<QueuePair> qps;
  Pool<Tag> tags;
};

class Program {
 public:
  explicit Program(uint64_t seed) : random_(seed), sides_{Side(2 * seed), Side(2 * seed + 1)} {}

  // Returns how many requests and receives succeeded.
  size_t Run() {
    for (int step = 0; step < 600; ++step) Step();
    while (!sides_[0].empty() || !sides_[1].empty()) {
      Side& side = sides_[random_.Below(2)];
      if (random_.Chance(0.1)) side.device.DestroyOne(random_);
      if (random_.Chance(0.1)) side.domain.DestroyOne(random_);
      Destroy(side);
      Poll(side);
      if (random_.Chance(0.05)) CheckStat();
    }
    return succeeded_;
  }

 private:
  void Step() {
    const size_t which = random_.Below(2);
    Side& side = sides_[which];
    Side& peer = sides_[1 - which];
    const uint64_t roll = random_.Below(100);
    if (roll < 6) return MakeQueuePairs(side, peer);
    if (roll < 10) return Stop(side, peer);
    if (roll < 22) return Destroy(side);
    if (roll < 25) return Report(side);
    if (roll < 45) return Receive(side);
    if (roll < 70) return Post(side, peer);
    Poll(side);
  }

  CompletionQueue& AnyCq(Side& side) {
    if (!side.cqs.empty() && random_.Chance(0.6)) return *side.cqs.Pick(random_);
    const uint32_t capacity = random_.Chance(0.2) ? 2 : 256;
    return *side.cqs.Add(side.device.Pick(random_)->CreateCompletionQueue({.capacity = capacity}));
  }

  Memory& AnyMemory(Side& side) {
    if (!side.regions.empty() && random_.Chance(0.95)) return *side.regions.Pick(random_);
    return *side.regions.Add(Memory(*side.domain.Pick(random_), kRegionBytes));
  }

  Tag* AnyTag(Side& side) {
    return random_.Chance(0.3) ? side.tags.Pick(random_) : side.qps.Pick(random_);
  }

  QueuePairOptions AnyOptions(Side& side) {
    if (random_.Chance(0.2)) side.shared.Add(side.domain.Pick(random_)->CreateSharedReceiveQueue());
    return {.receive_cq = &AnyCq(side),
            .shared_receives = random_.Chance(0.4) ? side.shared.Pick(random_) : nullptr,
            .fails_whole = random_.Chance(0.5)};
  }

  void MakeQueuePairs(Side& side, Side& peer) {
    const bool tagged = random_.Chance(0.5);
    const auto make = [&](Side& on) {
      QueuePairOptions options = AnyOptions(on);
      QueuePair* qp = on.qps.Add(on.domain.Pick(random_)->CreateQueuePair(AnyCq(on), options));
      options = AnyOptions(on);
      if (tagged) on.tags.Add(qp->CreateTag(1, AnyCq(on), options));
      return qp;
    };
    QueuePair& ours = *make(side);
    Connect(ours, *make(peer));
  }

  void Stop(Side& side, Side& peer) {
    QueuePair* const ours = side.qps.Pick(random_);
    QueuePair* const theirs = peer.qps.Pick(random_);
    if (ours == nullptr || theirs == nullptr) return;
    switch (random_.Below(5)) {
      case 0:
        return ours->Abort();
      case 1:
        if (Tag* tag = AnyTag(side)) tag->AbortTag();
        return;
      case 2:
        ASSERT_OK(ours->Reset());
        return;
      default:
        ASSERT_OK(ours->Reset());
        ASSERT_OK(theirs->Reset());
        Connect(*ours, *theirs);
    }
  }

  void Destroy(Side& side) {
    switch (random_.Below(6)) {
      case 0:
        return side.qps.DestroyOne(random_);
      case 1:
        return side.tags.DestroyOne(random_);
      case 2:
        return side.shared.DestroyOne(random_);
      case 3:
        return side.regions.DestroyOne(random_);
      default:
        return side.cqs.DestroyOne(random_);
    }
  }

  void Report(Side& side) {
    CheckStat();
    Device& device = *side.device.Pick(random_);
    while (device.PollEvent()) {
    }
    if (const QueuePair* qp = side.qps.Pick(random_)) {
      EXPECT_LE(qp->counters().data_packets_sent, device.counters().data_packets_sent);
    }
  }

  void Receive(Side& side) {
    const MemoryRegion& region = AnyMemory(side).region;
    SharedReceiveQueue* const shared = side.shared.Pick(random_);
    if (shared != nullptr && random_.Chance(0.4)) {
      shared->SetLimit(random_.Below(3));
      Expect(shared->Receive(region, {.id = ++last_id_}));
    } else if (Tag* tag = AnyTag(side)) {
      Expect(tag->Receive(region, {.id = ++last_id_}));
    }
  }

  void Post(Side& side, Side& peer) {
    Tag* const tag = AnyTag(side);
    if (tag == nullptr) return;
    const MemoryRegion& region = AnyMemory(side).region;
    const LocalBuffer local = region.Slice(0, 1 + random_.Below(kRegionBytes));
    const RemoteBuffer remote = AnyMemory(peer).region.remote();
    RequestOptions options = {.id = ++last_id_, .signalled = random_.Chance(0.8)};
    if (random_.Chance(0.2)) options.immediate = 1;
    switch (random_.Below(6)) {
      case 0:
        return Expect(tag->Read(local, remote, options));
      case 1:
        return Expect(tag->FetchAdd(region.Slice(0, 8), remote, 1, {.id = options.id}));
      case 2:
        return Expect(tag->Ping({.id = options.id}));
      case 3:
        return Expect(tag->Send(local, options));
      default:
        return Expect(tag->Write(local, remote, options));
    }
  }

  void Expect(const absl::Status& posted) {
    if (posted.ok()) pending_.insert(last_id_);
  }

  // A poll also drives the device.
  void Poll(Side& side) {
    if (Device* device = side.device.Pick(random_)) device->Progress();
    CompletionQueue* const cq = side.cqs.Pick(random_);
    if (cq == nullptr) return;
    for (Completion done; cq->Poll({&done, 1}).value_or(0) == 1; succeeded_ += done.ok() ? 1 : 0) {
      ASSERT_EQ(pending_.erase(done.id), 1U) << "it was never posted, or has completed before";
    }
  }

  Random random_;
  std::array<Side, 2> sides_;
  std::set<uint64_t> pending_;
  uint64_t last_id_ = 0;
  size_t succeeded_ = 0;
};

TEST(Lifetimes, ObjectsComeAndGoInAnyOrderUnderTraffic) {
  size_t succeeded = 0;
  for (uint64_t seed = 1; seed <= 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    succeeded += Program(seed).Run();
  }
  EXPECT_GT(succeeded, 0U);
  EXPECT_TRUE(StatSockets().empty()) << "a device outlived its last handle";
}

TEST(Lifetimes, TheConnectionThatAResetLeavesBehindLetsGoOfItsQueues) {
  Host host(Device::Open().value());
  {
    CompletionQueue cq = host.device.CreateCompletionQueue().value();
    SharedReceiveQueue shared = host.domain.CreateSharedReceiveQueue().value();
    QueuePair qp = host.domain.CreateQueuePair(cq, {.shared_receives = &shared}).value();
    Connect(host.qp, qp);
    ASSERT_OK(shared.Receive({}));
    ASSERT_OK(host.qp.Send({}));
    ASSERT_THAT(host.cq.Wait(60s).value(), Succeeded(0));
    ASSERT_OK(qp.Reset());
  }
  CheckStat();
}

}  // namespace
}  // namespace metaroce::test
