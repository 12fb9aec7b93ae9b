#include <array>
#include <thread>
#include <vector>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/hash_store.h"
#include "gloo/rendezvous/prefix_store.h"
#include "gtest/gtest.h"
#include "lib/adapters/gloo/store.h"
#include "tests/lib/adapters/gloo/collectives.h"

namespace metaroce::gloo_test {
namespace {

constexpr int kRanks = 2;
constexpr int kThreads = 3;

ContextPtr Meet(const GlooStore& store, int name, int rank, DevicePtr device) {
  auto context = std::make_shared<::gloo::rendezvous::Context>(rank, kRanks);
  context->setTimeout(kPatience);
  const GlooStore keys =
      std::make_shared<::gloo::rendezvous::PrefixStore>(std::to_string(name), AsArgument(store));
  context->connectFullMesh(AsArgument(keys), device);
  return context;
}

template <typename Body>
void InThreads(int count, Body body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

TEST(GlooThreads, ContextsOfOneDeviceComeAndGoSideBySide) {
  const std::array<DevicePtr, kRanks> devices = {CreateGlooDevice(Config()),
                                                 CreateGlooDevice(Config())};
  const GlooStore store = std::make_shared<::gloo::rendezvous::HashStore>();
  InThreads(kRanks * kThreads, [&](int i) {
    for (int round = 0; round < 3; ++round) {
      const ContextPtr context =
          Meet(store, round * kThreads + i / kRanks, i % kRanks, devices[i % kRanks]);
      for (const size_t bytes : {100, 300'000}) {
        for (const Collective& each : kCollectives) EXPECT_TRUE(each.run(context, bytes));
      }
    }
  });
  EXPECT_GT(GlooCounters(*devices[0]).planes[0].bytes_received, 3 * kThreads * 300'000);
}

TEST(GlooThreads, ThreadsShareOneContextOnSlotsOfTheirOwn) {
  const GlooStore store = std::make_shared<::gloo::rendezvous::HashStore>();
  InThreads(kRanks, [&](int rank) {
    const ContextPtr context = Meet(store, 0, rank, CreateGlooDevice(Config()));
    InThreads(kThreads, [&](int slot) {
      for (size_t bytes = 4; bytes < 200'000; bytes += 3000) {
        Words out = Pattern(slot * kRanks + rank, bytes);
        Words in(out.size());
        const auto from = context->createUnboundBuffer(out.data(), bytes);
        const auto into = context->createUnboundBuffer(in.data(), bytes);
        from->send(1 - rank, slot);
        into->recv(1 - rank, slot);
        EXPECT_TRUE(into->waitRecv() && from->waitSend());
        EXPECT_TRUE(in == Pattern(slot * kRanks + 1 - rank, bytes));
      }
    });
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
