// Objects that are destroyed at any moment, or inherited through fork().

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <list>
#include <thread>
#include <vector>

#include "base/random.h"
#include "gloo/transport/context.h"
#include "gmock/gmock.h"
#include "tests/lib/adapters/gloo/collectives.h"
#include "tests/support/process.h"

namespace metaroce::gloo_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
namespace base = ::gloo::transport;

constexpr int kRanks = 3;
constexpr size_t kOffered = 100'000;

using Devices = std::array<DevicePtr, kRanks>;
using Mesh = std::array<std::shared_ptr<base::Context>, kRanks>;

Mesh Connect(const Devices& devices, std::chrono::milliseconds timeout = kPatience) {
  Mesh mesh;
  for (int rank = 0; rank < kRanks; ++rank) {
    mesh[rank] = devices[rank]->createContext(rank, kRanks);
    mesh[rank]->setTimeout(timeout);
  }
  for (int a = 0; a < kRanks; ++a) {
    for (int b = 0; b < a; ++b) {
      const auto& ours = mesh[a]->createPair(b);
      const auto& theirs = mesh[b]->createPair(a);
      ours->connect(theirs->address().bytes());
      theirs->connect(ours->address().bytes());
    }
  }
  return mesh;
}

void ExpectTransfer(const Mesh& mesh, int from, int to, uint64_t slot, size_t bytes) {
  Words out = Pattern(from, bytes);
  Words in(out.size());
  const auto source = mesh[from]->createUnboundBuffer(out.data(), bytes);
  const auto target = mesh[to]->createUnboundBuffer(in.data(), bytes);
  source->send(to, slot);
  target->recv(from, slot);
  EXPECT_TRUE(target->waitRecv() && source->waitSend());
  EXPECT_TRUE(in == out);
}

// Rank 0 has two offers of rank 1, whose answers to its reads are lost.
class GlooStalledOffers : public testing::Test {
 protected:
  GlooStalledOffers() {
    source->send(0, 7, 0, kOffered);
    source->send(0, 7, kOffered, kOffered);
    ExpectTransfer(mesh, 1, 0, 8, 64);
    cut = true;
    target->recv(std::vector<int>{1, 2}, 7, 0, kOffered);
  }
  ~GlooStalledOffers() override { cut = false; }

  std::atomic<bool> cut = false;
  Mesh mesh =
      Connect({CreateGlooDevice(Config()), CreateCuttableDevice(cut), CreateGlooDevice(Config())});
  Words out = Pattern(1, 2 * kOffered);
  Words in = Words(out.size());
  std::unique_ptr<base::UnboundBuffer> source =
      mesh[1]->createUnboundBuffer(out.data(), 2 * kOffered);
  std::unique_ptr<base::UnboundBuffer> target =
      mesh[0]->createUnboundBuffer(in.data(), 2 * kOffered);
};

TEST_F(GlooStalledOffers, ADestroyedBuffersReceivesSeekNoOtherSource) {
  target->recv(std::vector<int>{1, 2}, 7, kOffered, kOffered);
  target.reset();
  ExpectTransfer(mesh, 2, 0, 7, 64);
  EXPECT_TRUE(in == Words(in.size()));
}

TEST_F(GlooStalledOffers, AShorterSendDoesNotFinishAReceiveThatALongerOneHadBegun) {
  mesh[0]->getPair(1)->close();
  mesh[2]->createUnboundBuffer(out.data(), 64)->send(0, 7);
  EXPECT_THAT(IoErrorOf([&] { target->waitRecv(); }), HasSubstr("from a rank that has gone"));
}

TEST(GlooLifetimes, APairThatIsDestroyedClosesAndOneThatOutlivesItsContextThrows) {
  const DevicePtr device = CreateGlooDevice(Config());
  Mesh mesh = Connect({device, device, device});
  mesh[0]->getPair(1).reset();
  const auto buffer = mesh[1]->createUnboundBuffer(nullptr, 0);
  buffer->recv(0, 1);
  EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("rank 0 has closed"));

  const std::unique_ptr<base::Pair> pair = std::move(mesh[0]->getPair(2));
  mesh[0].reset();
  EXPECT_THROW(pair->createSendBuffer(1, nullptr, 0), ::gloo::InvalidOperationException);
  pair->close();
}

// Does anything that Gloo allows, to the objects of all ranks, while their threads move the data.
class Shuffle {
 public:
  Shuffle(uint64_t seed, size_t bytes, Devices devices)
      : random_(seed), bytes_(bytes), devices_(std::move(devices)) {}

  void Run() {
    for (int round = 0; round < 8; ++round) {
      // The buffers that stay keep their old contexts.
      std::erase_if(buffers_, [&](const Buffer& /*buffer*/) { return random_.Chance(0.8); });
      mesh_ = Connect(devices_, 20ms);
      if (round == 7) devices_ = {};
      for (int i = 0; i < 3 * kRanks; ++i) CreateBuffer(i % kRanks);
      for (int step = 0; step < 80; ++step) IoErrorOf([&] { Step(); });
    }
    while (!buffers_.empty()) DestroyBuffer(buffers_.begin());
    mesh_ = {};
    for (const std::vector<char>& memory : retired_) {
      EXPECT_EQ(std::count(memory.begin(), memory.end(), kRetired), memory.size());
    }
  }

 private:
  static constexpr char kRetired = 'R';

  struct Buffer {
    int rank;
    std::vector<char> memory;
    std::unique_ptr<base::UnboundBuffer> unbound = {};
    std::unique_ptr<base::Buffer> bound = {};
    bool sends = false;
  };

  void Step() {
    const int rank = static_cast<int>(random_.Below(kRanks));
    const uint64_t choice = random_.Below(200);
    if (choice < 15 || buffers_.empty()) return CreateBuffer(rank);
    const auto buffer = std::next(buffers_.begin(), random_.Below(buffers_.size()));
    if (choice < 140) return Post(*buffer);
    if (choice < 155) return DestroyBuffer(buffer);
    if (choice < 193) return std::this_thread::sleep_for(100us);
    if (choice < 196) return Wait(*buffer);
    if (mesh_[rank] == nullptr) return;
    std::unique_ptr<base::Pair>& pair = mesh_[rank]->getPair(PeerOf(rank));
    if (choice == 196 && pair != nullptr) pair->close();
    if (choice == 197) pair.reset();
    if (choice >= 198) mesh_[rank].reset();
  }

  int PeerOf(int rank) { return (rank + 1 + static_cast<int>(random_.Below(kRanks - 1))) % kRanks; }

  void CreateBuffer(int rank) {
    if (mesh_[rank] == nullptr) return;
    Buffer buffer = {rank, std::vector<char>(bytes_, 'a')};
    const auto& pair = mesh_[rank]->getPair(PeerOf(rank));
    buffer.sends = random_.Chance(0.5);
    if (pair == nullptr || random_.Chance(0.7)) {
      buffer.unbound = mesh_[rank]->createUnboundBuffer(buffer.memory.data(), bytes_);
    } else if (buffer.sends) {
      buffer.bound = pair->createSendBuffer(0, buffer.memory.data(), bytes_);
    } else {
      try {
        buffer.bound = pair->createRecvBuffer(0, buffer.memory.data(), bytes_);
      } catch (const ::gloo::InvalidOperationException&) {
        return;  // The slot has one.
      }
    }
    buffers_.push_back(std::move(buffer));
  }

  void Post(Buffer& buffer) {
    const size_t bytes = random_.Chance(0.3) ? random_.Below(16 << 10) : bytes_;
    if (buffer.bound != nullptr) {
      if (buffer.sends) buffer.bound->send(0, bytes, 0);
    } else if (buffer.sends) {
      buffer.unbound->send(PeerOf(buffer.rank), 0, 0, bytes);
    } else if (random_.Chance(0.3)) {
      buffer.unbound->recv(PeerOf(buffer.rank), 0);
    } else {
      buffer.unbound->recv(std::vector<int>{0, 1, 2}, 0);
    }
  }

  // It may finish, be aborted, fail or time out.
  void Wait(Buffer& buffer) {
    if (buffer.bound != nullptr) {
      return buffer.sends ? buffer.bound->waitSend() : buffer.bound->waitRecv();
    }
    base::UnboundBuffer& unbound = *buffer.unbound;
    std::jthread aborter;
    if (random_.Chance(0.7)) {
      aborter =
          std::jthread([&] { buffer.sends ? unbound.abortWaitSend() : unbound.abortWaitRecv(); });
    }
    buffer.sends ? unbound.waitSend() : unbound.waitRecv();
  }

  // Memory is freed for a sanitizer to watch, or else kept to be looked at.
  void DestroyBuffer(std::list<Buffer>::iterator buffer) {
    buffer->unbound.reset();
    buffer->bound.reset();
    if (random_.Chance(0.5)) {
      std::fill(buffer->memory.begin(), buffer->memory.end(), kRetired);
      retired_.push_back(std::move(buffer->memory));
    }
    buffers_.erase(buffer);
  }

  Random random_;
  size_t bytes_;  // Of each buffer.
  Devices devices_;
  Mesh mesh_;
  std::list<Buffer> buffers_;
  std::vector<std::vector<char>> retired_;
};

TEST(GlooLifetimes, ObjectsComeAndGoInAnyOrderUnderTraffic) {
  const auto open = [](uint64_t seed) {
    return CreateGlooDevice({.linger = 5ms, .faults = {.loss = 0.02, .seed = seed}});
  };
  const DevicePtr lasting = open(1);
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    SCOPED_TRACE(seed);
    Shuffle(seed, kOffered, {lasting, open(2 * seed), open(2 * seed + 1)}).Run();
  }
  EXPECT_GT(GlooCounters(*lasting).planes[0].bytes_received, 0);
  ExpectTransfer(Connect({lasting, lasting, lasting}), 0, 1, 0, kOffered);
}

TEST(GlooLifetimes, ObjectsComeAndGoInAnyOrderUnderTrafficOnSeveralShards) {
  const auto open = [](uint32_t threads) {
    return CreateGlooDevice({.linger = 5ms, .threads = threads, .faults = {.loss = 0.02}});
  };
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    Shuffle(seed, 400'000, {open(2), open(3), open(4)}).Run();
  }
}

TEST(GlooLifetimes, AForkedChildCanUseNothingThatItInheritsAndDestroyingItDoesNothing) {
  RunJob({}, [](Rank& rank) {
    const int peer = 1 - rank.number;
    Words words = Pattern(rank.number, kOffered);
    auto buffer = rank.context->createUnboundBuffer(words.data(), kOffered);
    auto bound = rank.context->getPair(peer)->createRecvBuffer(99, nullptr, 0);
    if (rank.number == 0) buffer->send(1, 1);
    for (const bool destroy : {true, false}) {
      const pid_t child = test::ForkToRun();
      if (child != 0) {
        int status = -1;
        EXPECT_EQ(waitpid(child, &status, 0), child);
        EXPECT_EQ(status, 0);
        continue;
      }
      alarm(kPatience.count());
      EXPECT_THROW(buffer->send(peer, 2), ::gloo::InvalidOperationException);
      EXPECT_THROW(buffer->waitRecv(), ::gloo::InvalidOperationException);
      EXPECT_THROW(bound->waitRecv(), ::gloo::InvalidOperationException);
      EXPECT_THROW(rank.context->createUnboundBuffer(nullptr, 0),
                   ::gloo::InvalidOperationException);
      EXPECT_THROW(rank.device->createContext(0, 2), ::gloo::InvalidOperationException);
      if (destroy) {
        rank.context->closeConnections();
        buffer.reset();
        bound.reset();
        rank.context.reset();
        rank.device.reset();
      }
      std::quick_exit(testing::Test::HasFailure() ? 1 : 0);
    }
    Barrier(rank.context);
    if (rank.number == 1) buffer->recv(0, 1);
    EXPECT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
    EXPECT_TRUE(words == Pattern(0, kOffered));
  });
}

TEST(GlooLifetimes, AKilledRankIsNoticedThoughItsForkedChildLivesOn) {
  RunJob({.victim = 0}, [](Rank& rank) {
    Barrier(rank.context);
    if (rank.number == 0) {
      if (test::ForkToRun() != 0) raise(SIGKILL);
      alarm(kPatience.count());
      rank.Await("failed");
      rank.Announce("outlived");
      _exit(0);
    }
    const auto buffer = rank.context->createUnboundBuffer(nullptr, 0);
    buffer->recv(0, 1);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("lost the connection to rank 0"));
    rank.Announce("failed");
    rank.Await("outlived");
  });
}

// The handler interrupts the thread that handles the completions, which therefore never goes on.
TEST(GlooLifetimes, ExitFromASignalHandlerInAWaitDoesNotHang) {
  std::atomic<bool> cut = false;
  RunJob({.open = [&](int /*rank*/) { return CreateCuttableDevice(cut); }}, [&](Rank& rank) {
    Barrier(rank.context);
    const auto buffer = rank.context->createUnboundBuffer(nullptr, 0);
    if (rank.number == 0) {
      cut = true;
      buffer->send(1, 1);
      std::signal(SIGALRM, [](int /*signal*/) { std::quick_exit(0); });
      ualarm(50'000, 0);
    }
    buffer->recv(1 - rank.number, 2);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("lost the connection to rank 0"));
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
