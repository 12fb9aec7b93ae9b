#include "tests/support/writes.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>

namespace metaroce::test {
namespace {

constexpr size_t kMessageBytes = 256 << 10;
constexpr size_t kDepth = 256;
constexpr Duration kRefillInterval = std::chrono::microseconds(200);

}  // namespace

Duration TimeAWrite(SimPair& pair, size_t size) {
  Memory source(pair.a.domain, Pattern(size, pair.a.done.size()));
  Memory target(pair.b.domain, size);
  const Time start = pair.network.now();
  EXPECT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  EXPECT_TRUE(pair.Finish(pair.a.done.size() + 1));
  EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
  EXPECT_TRUE(target.bytes == source.bytes);
  return pair.network.now() - start;
}

void MoveEachWay(SimPair& pair, size_t size, Duration limit) {
  const Memory source(pair.a.domain, Pattern(size, 1));
  const Memory written(pair.b.domain, size);
  const Memory sent(pair.b.domain, size);
  const Memory read(pair.a.domain, size);
  pair.a.done.clear();
  pair.b.done.clear();
  ASSERT_OK(pair.b.qp.Receive(sent.region));
  ASSERT_OK(pair.b.qp.Receive(sent.region));
  ASSERT_OK(pair.a.qp.Write(source.region, written.region.remote(), {.immediate = 1}));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_OK(pair.a.qp.Read(read.region, written.region.remote(), {.fence = true}));
  ASSERT_TRUE(pair.Finish(3, 2, limit));
  EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
  EXPECT_TRUE(written.bytes == source.bytes);
  EXPECT_TRUE(sent.bytes == source.bytes);
  EXPECT_TRUE(read.bytes == source.bytes);
}

Stream::Stream(Host& from, Host& to, const QueuePairOptions& options)
    : cq_(from.device.CreateCompletionQueue().value()),
      source_(from.domain, Pattern(kMessageBytes, 1)),
      target_(to.domain, kMessageBytes),
      planes_(to.device.planes().size()),
      sender(from.domain.CreateQueuePair(cq_, options).value()),
      receiver(to.domain.CreateQueuePair(to.cq, options).value()) {
  Connect(sender, receiver);
}

void Stream::Refill() {
  std::array<Completion, kDepth> done;
  const size_t count = cq_.Poll(done).value();
  for (size_t i = 0; i < count; ++i) ASSERT_OK(done[i].cause);
  if (count > 0) {
    ASSERT_TRUE(target_.bytes == source_.bytes);
  }
  for (pending_ -= count; pending_ < kDepth; ++pending_) {
    ASSERT_OK(
        sender.Write(source_.region, target_.region.remote(), {.more = pending_ + 1 < kDepth}));
  }
}

std::vector<uint64_t> Stream::Run(SimNetwork& network, Duration duration) {
  const Counters before = receiver.counters();
  for (; duration > Duration::zero(); duration -= kRefillInterval) {
    Refill();
    network.RunFor(std::min(duration, kRefillInterval));
  }
  const Counters after = receiver.counters();
  std::vector<uint64_t> bytes(planes_);
  for (size_t plane = 0; plane < planes_; ++plane) {
    bytes[plane] = after.planes[plane].bytes_received - before.planes[plane].bytes_received;
  }
  return bytes;
}

double Stream::RunForGbps(SimNetwork& network, Duration duration) {
  const std::vector<uint64_t> bytes = Run(network, duration);
  return Gbps(std::accumulate(bytes.begin(), bytes.end(), uint64_t{0}), duration);
}

}  // namespace metaroce::test
