#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <utility>

#include "base/big_endian.h"
#include "gmock/gmock.h"
#include "tests/lib/adapters/nccl/proxy.h"
#include "tests/support/process.h"

namespace metaroce::nccl {
namespace {

using testing::HasSubstr;
using enum End::Role;

constexpr Result kOk = Result::kSuccess;

void Meet(Channel& channel) { EXPECT_TRUE(channel.Barrier(std::chrono::seconds(100)).ok()); }

void ExpectRetransmissions() { EXPECT_GT(LoggedNumber("retransmissions="), 0) << Logged(); }

class Nccl : public testing::Test {
 protected:
  explicit Nccl(int version = 12) : net(version) {
    Set("METAROCE_PLANES", "4");
    Set("NCCL_PROTO", "^LL128");
  }
  ~Nccl() override {
    for (const char* name : names_) unsetenv(name);
  }

  void Set(const char* name, const char* value) {
    setenv(name, value, 1);
    names_.push_back(name);
  }

  // Has as many requests pending as NCCL may, of all sizes up to the room, with the tags reversed.
  // The sender calls `check_sender` once it has closed, and so logged its counters.
  void ExchangeFullGroups(const std::function<void()>& check_sender) {
    static constexpr size_t kGroup = 8, kRoom = 20'000, kPlaces = kMaxReceives * kGroup;
    const auto size_at = [](size_t place) { return place % 5 == 0 ? kRoom : place / 2 * 157; };
    const auto send = [&](Channel& bootstrap) {
      End end(net, kSender, bootstrap, kPlaces * kRoom);
      for (uint32_t round = 0; round < 2; ++round) {
        const Bytes bytes = Pattern(end.memory.size(), round);
        std::memcpy(end.memory.data(), bytes.data(), bytes.size());
        std::vector<void*> requests(kPlaces);
        for (size_t i = 0; i < kPlaces; ++i) {
          const size_t place = i ^ (kGroup - 1);
          ASSERT_EQ(end.Send(place * kRoom, size_at(place), place % kGroup, requests[place]), kOk);
        }
        for (size_t place = 0; place < kPlaces; ++place) {
          int size = -1;
          ASSERT_EQ(end.Wait(requests[place], &size), kOk) << Logged();
          EXPECT_EQ(size, size_at(place));
        }
      }
      Meet(bootstrap);
    };
    Rank sender([&](Channel& bootstrap) {
      send(bootstrap);
      check_sender();
    });
    size_t total = 0;
    {
      End end(net, kReceiver, sender.bootstrap(), kPlaces * kRoom);
      for (uint32_t round = 0; round < 2; ++round) {
        std::vector<void*> requests(kMaxReceives);
        for (size_t i = 0; i < kMaxReceives; ++i) {
          requests[i] = end.Receive(i * kGroup * kRoom, kRoom, kGroup);
        }
        EXPECT_EQ(end.Receive(0, 1), nullptr) << "one more than NCCL's limit";
        std::vector<int> sizes(kPlaces, -1);
        for (size_t i = 0; i < kMaxReceives; ++i) {
          ASSERT_EQ(end.Wait(requests[i], &sizes[i * kGroup]), kOk) << Logged();
        }
        Bytes expected = Pattern(end.memory.size(), round);
        for (size_t place = 0; place < kPlaces; ++place) {
          EXPECT_EQ(sizes[place], size_at(place));
          std::memset(expected.data() + place * kRoom + size_at(place), 0, kRoom - size_at(place));
          total += size_at(place);
        }
        EXPECT_TRUE(end.memory == expected);
      }
      Meet(sender.bootstrap());
    }
    EXPECT_GE(LoggedNumber("bytes_received="), total) << Logged();
  }

  Net net;

 private:
  std::vector<const char*> names_;
};

class NcclVersion : public Nccl, public testing::WithParamInterface<int> {
 protected:
  NcclVersion() : Nccl(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(Abi, NcclVersion, testing::Values(8, 10, 11, 12),
                         testing::PrintToStringParamName());

TEST_P(NcclVersion, DescribesOneDeviceForHostMemory) {
  Set("METAROCE_LINK_GBPS", "25");
  ASSERT_EQ(net.init(), kOk);
  PropertiesV8 properties = {};
  ASSERT_EQ(net.properties(0, properties), kOk);
  EXPECT_EQ(properties.memory_kinds, kHostMemory);
  EXPECT_EQ(properties.max_group, 8);
  EXPECT_EQ(properties.speed_mbps, 100'000);
  EXPECT_EQ(net.properties(1, properties), Result::kInvalidArgument);
}

TEST_P(NcclVersion, FillsGroupedReceivesByTagUnderLoss) {
  Set("METAROCE_FAULTS", "loss=0.03,reorder=0.05,duplicate=0.01");
  ExchangeFullGroups(ExpectRetransmissions);
}

TEST_P(NcclVersion, ClosesWithRequestsInFlight) {
  static constexpr size_t kSize = 1 << 20;
  Set("METAROCE_FAULTS", "loss=0.05");
  Rank sender([&](Channel& bootstrap) {
    {
      End end(net, kSender, bootstrap, kSize);
      void* request = nullptr;
      for (int i = 0; i < 4; ++i) ASSERT_EQ(end.Send(0, kSize, 0, request), kOk);
      Meet(bootstrap);
    }
    End next(net, kSender, bootstrap, 1);
    next.memory[0] = 42;
    void* request = nullptr;
    ASSERT_EQ(next.Send(0, 1, 0, request), kOk);
    EXPECT_EQ(next.Wait(request), kOk);
    Meet(bootstrap);
  });
  {
    End end(net, kReceiver, sender.bootstrap(), 8 * kSize);
    for (int i = 0; i < 8; ++i) EXPECT_NE(end.Receive(i * kSize, kSize), nullptr);
    Meet(sender.bootstrap());
  }
  End next(net, kReceiver, sender.bootstrap(), 1);
  EXPECT_EQ(next.Wait(next.Receive(0, 1)), kOk);
  EXPECT_EQ(next.memory[0], 42);
  Meet(sender.bootstrap());
}

// One thread plays both ends, so a call that waited for the other would hang.
TEST_P(NcclVersion, SetsUpManyConnectionsWithoutBlocking) {
  ASSERT_EQ(net.init(), kOk);
  struct Link {
    HandleBytes handle = {};
    void* listener = nullptr;
    void* sender = nullptr;
    void* receiver = nullptr;
  };
  std::vector<Link> links(8);
  for (Link& link : links) {
    ASSERT_EQ(net.listen(link.handle.data(), &link.listener), kOk);
    ASSERT_EQ(net.calls.accept(link.listener, &link.receiver, nullptr), kOk);
    ASSERT_EQ(net.connect(link.handle.data(), &link.sender), kOk);
    EXPECT_TRUE(link.sender == nullptr && link.receiver == nullptr);
  }
  std::reverse(links.begin(), links.end());
  for (Link& link : links) {
    ASSERT_TRUE(Spin([&] {
      if (link.sender == nullptr) net.connect(link.handle.data(), &link.sender);
      if (link.receiver == nullptr) net.calls.accept(link.listener, &link.receiver, nullptr);
      return link.sender != nullptr && link.receiver != nullptr;
    }));
    net.calls.close_listener(link.listener);
    net.calls.close_sender(link.sender);
    net.calls.close_receiver(link.receiver);
  }
}

// The thread that repeats connect() also calls CUDA, which can hold it up for as long as it likes.
TEST_F(Nccl, AnAcceptedConnectionOutlastsAStalledProxy) {
  Set("METAROCE_HRNR_TIMEOUT", "3s");
  Rank receiver([&](Channel& bootstrap) {
    End end(net, kReceiver, bootstrap, 1);
    void* request = end.Receive(0, 0);
    Meet(bootstrap);
    ASSERT_EQ(end.Wait(request), kOk) << Logged();
    Meet(bootstrap);
  });
  ASSERT_EQ(net.init(), kOk);
  std::string handle = receiver.bootstrap().Receive(std::chrono::seconds(100)).value();
  void* sender = nullptr;
  ASSERT_EQ(net.connect(handle.data(), &sender), kOk);
  Meet(receiver.bootstrap());
  std::this_thread::sleep_for(std::chrono::seconds(5));

  ASSERT_TRUE(Spin([&] { return sender || net.connect(handle.data(), &sender) != kOk; }));
  ASSERT_NE(sender, nullptr) << Logged();
  void* request = nullptr;
  EXPECT_TRUE(Spin([&] { return net.send(sender, {}, 0, nullptr, &request) != kOk || request; }));
  EXPECT_NE(request, nullptr) << Logged();
  Meet(receiver.bootstrap());
  net.calls.close_sender(sender);
}

TEST_F(Nccl, FinalizeEndsAConnectThatNobodyAccepted) {
  ASSERT_EQ(net.init(), kOk);
  HandleBytes handle = {};
  void* listener = nullptr;
  void* sender = nullptr;
  ASSERT_EQ(net.listen(handle.data(), &listener), kOk);
  ASSERT_EQ(net.connect(handle.data(), &sender), kOk);
  EXPECT_EQ(net.finalize(), kOk);
  net.calls.close_listener(listener);
  // Only a device that has closed reads its settings again.
  Set("METAROCE_MTU", "100");
  EXPECT_NE(net.init(), kOk);
}

TEST_F(Nccl, UsesSixteenPlanes) {
  Set("METAROCE_PLANES", "16");
  ExchangeFullGroups([] {
    EXPECT_THAT(Logged(), testing::ContainsRegex("bytes_sent=([1-9][0-9]*,){15}[1-9][0-9]* "));
  });
}

TEST_F(Nccl, FillsGroupedReceivesWhenLl128IsOn) {
  Set("NCCL_PROTO", "LL128");
  Set("METAROCE_FAULTS", "loss=0.01");
  ExchangeFullGroups(ExpectRetransmissions);
  EXPECT_THAT(Logged(), HasSubstr("copied in order"));
}

TEST_F(Nccl, StoresStraightIntoTheBufferOnlyWhereLl128IsOff) {
  static constexpr std::array<std::pair<const char*, bool>, 5> kStraight = {
      {{"^LL128", true},
       {"Simple,LL", true},
       {"ll128", false},
       {"^LL", false},
       {"^LL128;allreduce:LL128", false}}};
  Rank sender([&](Channel& bootstrap) {
    for (size_t i = 0; i < kStraight.size(); ++i) {
      End end(net, kSender, bootstrap, 1);
      end.memory[0] = 42;
      void* request = nullptr;
      ASSERT_EQ(end.Send(0, 1, 0, request), kOk);
      EXPECT_EQ(end.Wait(request), kOk);
      Meet(bootstrap);
    }
  });
  for (const auto& [protocols, straight] : kStraight) {
    Set("NCCL_PROTO", protocols);
    End end(net, kReceiver, sender.bootstrap(), 1);
    void* request = end.Receive(0, 1);
    Meet(sender.bootstrap());
    EXPECT_EQ(end.memory[0] == 42, straight) << protocols;
    EXPECT_EQ(end.Wait(request), kOk);
    EXPECT_EQ(end.memory[0], 42) << protocols;
  }
}

// With LL, NCCL says that it could do without each completion, and then tests for it all the same.
TEST_F(Nccl, CompletesMoreOptionalReceivesThanItsQueuesHold) {
  static constexpr int kMessages = 600;
  Rank sender([&](Channel& bootstrap) {
    End end(net, kSender, bootstrap, 2);
    for (int i = 0; i < kMessages; ++i) {
      void* request = nullptr;
      ASSERT_EQ(end.Send(0, i % 3, 0, request), kOk);
      ASSERT_EQ(end.Wait(request), kOk);
    }
    Meet(bootstrap);
  });
  End end(net, kReceiver, sender.bootstrap(), 2);
  for (int i = 0; i < kMessages; ++i) {
    void* request = reinterpret_cast<void*>(1);
    const size_t room = i % 3;
    ASSERT_EQ(net.receive(end.connection, {end.memory.data()}, {room}, {0}, end.region, &request),
              kOk);
    int size = -1;
    ASSERT_EQ(end.Wait(request, &size), kOk);
    ASSERT_EQ(size, room);
  }
  Meet(sender.bootstrap());
}

TEST_F(Nccl, CountsAWriteOfSeveralMessagesWhole) {
  static constexpr size_t kSize = (16 << 20) + 300;
  Set("METAROCE_MTU", "256");
  Rank sender([&](Channel& bootstrap) {
    End end(net, kSender, bootstrap, kSize);
    std::memset(end.memory.data(), 7, kSize);
    void* request = nullptr;
    ASSERT_EQ(end.Send(0, kSize, 0, request), kOk);
    EXPECT_EQ(end.Wait(request), kOk);
    Meet(bootstrap);
  });
  End end(net, kReceiver, sender.bootstrap(), kSize + 1);
  int size = 0;
  EXPECT_EQ(end.Wait(end.Receive(0, kSize + 1), &size), kOk);
  EXPECT_EQ(size, kSize);
  EXPECT_EQ(std::memchr(end.memory.data(), 0, kSize + 1), &end.memory.back());
  Meet(sender.bootstrap());
}

TEST_F(Nccl, AReceiveFailsWhenTheSenderIsKilled) {
  Rank sender([&](Channel& bootstrap) {
    const End end(net, kSender, bootstrap, 1);
    Meet(bootstrap);
    Meet(bootstrap);
  });
  End end(net, kReceiver, sender.bootstrap(), 1);
  void* request = end.Receive(0, 1);
  Meet(sender.bootstrap());
  sender.Kill();
  EXPECT_EQ(end.Wait(request), Result::kRemoteError);
  EXPECT_THAT(Logged(), testing::ContainsRegex("test: .*127\\.0\\.0"));
}

TEST_F(Nccl, ASendThatAwaitsItsReceiveFailsWhenThePeerHasClosed) {
  Rank receiver([&](Channel& bootstrap) {
    // The listener keeps the device open.
    HandleBytes handle = {};
    void* listener = nullptr;
    ASSERT_EQ(net.listen(handle.data(), &listener), kOk);
    {
      const End end(net, kReceiver, bootstrap, 1);
      Meet(bootstrap);
    }
    Meet(bootstrap);
  });
  End end(net, kSender, receiver.bootstrap(), 1);
  void* request = nullptr;
  Meet(receiver.bootstrap());
  EXPECT_EQ(end.Send(0, 1, 0, request), Result::kRemoteError);
  EXPECT_THAT(Logged(), testing::ContainsRegex("isend: .*127\\.0\\.0"));
  Meet(receiver.bootstrap());
}

TEST_F(Nccl, AStoppedSenderFailsAReceiveAfterATimeoutThatIsSet) {
  Rank sender([&](Channel& bootstrap) {
    const End end(net, kSender, bootstrap, 1);
    Meet(bootstrap);
    raise(SIGSTOP);
  });
  Set("METAROCE_TIMEOUT", "300ms");
  End end(net, kReceiver, sender.bootstrap(), 1);
  Meet(sender.bootstrap());
  EXPECT_EQ(end.Wait(end.Receive(0, 1)), Result::kRemoteError);
  EXPECT_THAT(Logged(), HasSubstr("300ms"));
  sender.Kill();
}

TEST_F(Nccl, AForkedChildCanUseNothingThatItInheritsAndClosingItDoesNothing) {
  Rank sender([&](Channel& bootstrap) {
    End end(net, kSender, bootstrap, 1);
    end.memory[0] = 42;
    Meet(bootstrap);
    void* request = nullptr;
    ASSERT_EQ(end.Send(0, 1, 0, request), kOk);
    EXPECT_EQ(end.Wait(request), kOk);
  });
  std::optional<End> end(std::in_place, net, kReceiver, sender.bootstrap(), 1);
  void* request = end->Receive(0, 1);
  const pid_t child = test::ForkToRun();
  if (child == 0) {
    alarm(100);
    EXPECT_NE(end->Wait(request), kOk);
    EXPECT_THAT(Logged(), HasSubstr("inherited through fork()"));
    EXPECT_EQ(net.init(), kOk) << "with a device of its own";
    end.reset();
    std::quick_exit(HasFailure() ? 1 : 0);
  }
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  Meet(sender.bootstrap());
  EXPECT_EQ(end->Wait(request), kOk);
  EXPECT_EQ(end->memory[0], 42);
}

TEST_F(Nccl, AKilledRankIsNoticedThoughItsForkedChildLivesOn) {
  Rank sender([&](Channel& bootstrap) {
    const End end(net, kSender, bootstrap, 1);
    HandleBytes handle = {};
    void* listener = nullptr;
    ASSERT_EQ(net.listen(handle.data(), &listener), kOk);
    if (test::ForkToRun() != 0) pause();
    EXPECT_TRUE(bootstrap.Send({handle.data(), handle.size()}).ok());
    Meet(bootstrap);
  });
  End end(net, kReceiver, sender.bootstrap(), 1);
  void* request = end.Receive(0, 1);
  std::string handle = sender.bootstrap().Receive().value();
  sender.Kill();
  EXPECT_EQ(end.Wait(request), Result::kRemoteError);

  Result result = kOk;
  void* another = nullptr;
  Spin([&] { return (result = net.connect(handle.data(), &another)) != kOk; });
  EXPECT_EQ(result, Result::kRemoteError);
  Meet(sender.bootstrap());
}

TEST_F(Nccl, RefusesBadRequestsAndCarriesOn) {
  Rank receiver([&](Channel& bootstrap) {
    End end(net, kReceiver, bootstrap, 10);
    void* request = nullptr;
    EXPECT_EQ(net.receive(end.connection, {}, {}, {}, end.region, &request),
              Result::kInvalidArgument);
    EXPECT_EQ(net.receive(end.connection, {end.memory.data()}, {11}, {0}, end.region, &request),
              Result::kInvalidArgument);
    EXPECT_EQ(end.Wait(end.Receive(0, 10)), kOk);
    Meet(bootstrap);
  });
  End end(net, kSender, receiver.bootstrap(), 11);
  void* request = nullptr;
  EXPECT_EQ(net.calls.register_memory(end.connection, end.memory.data(), 1, 2, &request),
            Result::kInvalidArgument);
  EXPECT_EQ(end.Send(0, 11, 0, request), Result::kInvalidUsage);
  EXPECT_THAT(Logged(), HasSubstr("a send of 11 bytes met a receive of 10"));
  ASSERT_EQ(end.Send(0, 10, 0, request), kOk);
  EXPECT_EQ(end.Wait(request), kOk);
  Meet(receiver.bootstrap());
}

TEST_F(Nccl, ConnectFailsOnAForeignHandleOrAClosedListener) {
  ASSERT_EQ(net.init(), kOk);
  HandleBytes closed = {}, open = {};
  void* sender = nullptr;
  EXPECT_EQ(net.connect(closed.data(), &sender), Result::kInvalidArgument);

  void* first = nullptr;
  void* second = nullptr;
  ASSERT_EQ(net.listen(closed.data(), &first), kOk);
  ASSERT_EQ(net.listen(open.data(), &second), kOk);
  net.calls.close_listener(first);
  Result result = kOk;
  void* receiver = nullptr;
  Spin([&] {
    net.calls.accept(second, &receiver, nullptr);
    return (result = net.connect(closed.data(), &sender)) != kOk;
  });
  EXPECT_EQ(result, Result::kRemoteError);
  EXPECT_EQ(receiver, nullptr);
  net.calls.close_listener(second);
}

TEST_F(Nccl, ConnectRefusesTheLoopbackOfAnotherHost) {
  Set("METAROCE_PLANES", "127.0.0.1");
  ASSERT_EQ(net.init(), kOk);
  HandleBytes handle = {};
  void* listener = nullptr;
  ASSERT_EQ(net.listen(handle.data(), &listener), kOk);
  // The id of the loopback follows the one listener's port.
  auto* const id = reinterpret_cast<std::byte*>(&handle[31]);
  BigEndianWriter(id).Put<uint32_t>(~BigEndianReader(id).Get<uint32_t>());
  void* sender = nullptr;
  Result result = kOk;
  Spin([&] { return (result = net.connect(handle.data(), &sender)) != kOk; });
  EXPECT_EQ(result, Result::kInvalidArgument);
  net.calls.close_listener(listener);
}

TEST_F(Nccl, ClosesTheOldestOfTooManySilentTcpConnections) {
  Set("METAROCE_PLANES", "127.0.0.1");
  ASSERT_EQ(net.init(), kOk);
  HandleBytes handle = {};
  void* listener = nullptr;
  ASSERT_EQ(net.listen(handle.data(), &listener), kOk);
  // The first listener's TCP port follows the magic, the token, the count and its host.
  const auto port = BigEndianReader(reinterpret_cast<std::byte*>(&handle[29])).Get<uint16_t>();
  void* receiver = nullptr;
  std::vector<Channel> silent;
  for (int i = 0; i < 100; ++i) {
    silent.push_back(Channel::Connect("127.0.0.1", port).value());
    ASSERT_EQ(net.calls.accept(listener, &receiver, nullptr), kOk);
  }
  void* sender = nullptr;
  EXPECT_TRUE(Spin([&] {
    if (sender == nullptr) net.connect(handle.data(), &sender);
    if (receiver == nullptr) net.calls.accept(listener, &receiver, nullptr);
    return sender != nullptr && receiver != nullptr;
  }));
  EXPECT_FALSE(absl::IsDeadlineExceeded(silent.front().Receive(std::chrono::seconds(20)).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(silent.back().Receive(Duration::zero()).status()));
  net.calls.close_sender(sender);
  net.calls.close_receiver(receiver);
  net.calls.close_listener(listener);
}

TEST_F(Nccl, LargeMessagesPassBetweenRanksWithUnequalShards) {
  static constexpr size_t kSize = 256 << 10, kCount = 24;
  for (const auto& [ours, theirs] : {std::pair("1", "3"), std::pair("3", "1")}) {
    Set("METAROCE_THREADS", theirs);
    Rank sender([&](Channel& bootstrap) {
      End end(net, kSender, bootstrap, kCount * kSize);
      std::ranges::copy(Pattern(kCount * kSize, 1), end.memory.begin());
      std::vector<void*> requests(kCount);
      for (size_t i = 0; i < kCount; ++i)
        ASSERT_EQ(end.Send(i * kSize, kSize, 0, requests[i]), kOk);
      for (void* request : requests) ASSERT_EQ(end.Wait(request), kOk);
      Meet(bootstrap);
    });
    Set("METAROCE_THREADS", ours);
    End end(net, kReceiver, sender.bootstrap(), kCount * kSize);
    std::vector<void*> requests(kCount);
    ASSERT_EQ(end.Wait(end.Receive(0, kSize)), kOk);
    for (size_t i = 1; i < kCount; ++i) requests[i] = end.Receive(i * kSize, kSize);
    // Completions pile up, so that one poll cannot take them all.
    Meet(sender.bootstrap());
    for (size_t i = 1; i < kCount; ++i) ASSERT_EQ(end.Wait(requests[i]), kOk) << Logged();
    EXPECT_TRUE(end.memory == Pattern(kCount * kSize, 1));
  }
}

TEST_F(Nccl, InitNamesABadSetting) {
  Set("METAROCE_MTU", "100");
  EXPECT_NE(net.init(), kOk);
  EXPECT_THAT(Logged(), HasSubstr("METAROCE_MTU"));
}

}  // namespace
}  // namespace metaroce::nccl
