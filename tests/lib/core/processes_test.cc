// Devices in separate processes, which share an address, exit, or are killed.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <functional>
#include <set>
#include <utility>

#include "tests/support/host.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 60s;

// A process with a host of its own, which runs `body` once connected. Make it before any device.
class Child {
 public:
  explicit Child(const std::function<bool(Host&, Channel&)>& body, const Config& config = {})
      : listener_(Listener::Open("127.0.0.1", 0).value()), pid_(fork()) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool passed = false;
    {
      Channel channel = Channel::Connect("127.0.0.1", listener_.port()).value();
      Host host(Device::Open(config).value());
      passed =
          host.qp.Connect(channel.Exchange(host.qp.address()).value()).ok() && body(host, channel);
    }
    _exit(passed ? 0 : 1);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Kill(); }

  Channel ConnectTo(QueuePair& qp) {
    Channel channel = listener_.Accept(kPatience).value();
    address = channel.Exchange(qp.address()).value();
    EXPECT_OK(qp.Connect(address));
    return channel;
  }

  bool Passed() {
    int status = -1;
    waitpid(std::exchange(pid_, -1), &status, 0);
    return status == 0;
  }
  void Kill() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) Passed();
  }

  Address address;

 private:
  Listener listener_;
  pid_t pid_;
};

TEST(Processes, EightShareOneAddressAndReceiveWritesWithoutACall) {
  constexpr size_t kSize = 1 << 20;
  std::deque<Child> children;
  for (uint64_t i = 0; i < 8; ++i) {
    children.emplace_back([i](Host& host, Channel& channel) {
      Memory target(host.domain, kSize);
      return channel.Exchange(target.region.remote()).ok() && channel.Barrier(kPatience).ok() &&
             target.bytes == Pattern(kSize, i);
    });
  }
  Host host(Device::Open().value());
  std::deque<QueuePair> qps;
  std::deque<Channel> channels;
  std::deque<Memory> sources;
  std::set<uint32_t> ports;
  for (uint64_t i = 0; i < 8; ++i) {
    QueuePair& qp = qps.emplace_back(host.domain.CreateQueuePair(host.cq).value());
    Channel& channel = channels.emplace_back(children[i].ConnectTo(qp));
    ASSERT_OK(qp.Write(sources.emplace_back(host.domain, Pattern(kSize, i)).region,
                       channel.Exchange(RemoteBuffer{}).value()));
    const Address& address = children[i].address;
    ports.insert(address.planes[0].port);
    EXPECT_EQ(address.planes[0].port, kDefaultPort + (address.qp_number >> 16));
  }
  EXPECT_EQ(ports.size(), 8U);
  for (int i = 0; i < 8; ++i) ASSERT_THAT(host.cq.Wait(kPatience).value(), Succeeded(0));
  for (Channel& channel : channels) ASSERT_OK(channel.Barrier(kPatience));
  for (Child& child : children) EXPECT_TRUE(child.Passed());
}

TEST(Processes, AKilledPeerGivesAnErrorThatNamesIt) {
  Child child([](Host& host, Channel&) { return host.qp.Receive({}).ok() && pause() == 0; });
  Host host(Device::Open().value());
  const Channel channel = child.ConnectTo(host.qp);
  ASSERT_OK(host.qp.Send({}));
  ASSERT_THAT(host.cq.Wait(kPatience).value(), Succeeded(0));
  child.Kill();

  ASSERT_OK(host.qp.Send({}));
  const Completion failed = host.cq.Wait(kPatience).value();
  // Another test's device may take over the port, and then says that it has no such QP.
  EXPECT_THAT(failed.cause, IsError(absl::StatusCode::kUnavailable,
                                    "127.0.0.1:" + std::to_string(child.address.planes[0].port)));
}

// Answers `count` empty sends, and takes one more.
bool Echo(Host& host, int count) {
  for (int i = 0; i <= count; ++i) {
    if (!host.qp.Receive({}).ok()) return false;
  }
  for (int received = 0; received <= count;) {
    if (host.cq.Wait(kPatience).value().operation != Operation::kReceive) continue;
    if (++received <= count && !host.qp.Send({}).ok()) return false;
  }
  return true;
}

TEST(Processes, AReceiverThatCallsExitOnItsCompletionHasSentTheAck) {
  constexpr int kRounds = 50;
  Child child([](Host& host, Channel&) -> bool { std::exit(Echo(host, kRounds) ? 0 : 1); },
              {.progress = Progress::kManual, .transport = {.ack_delay = 10ms}});
  Host host(Device::Open().value());
  const Channel channel = child.ConnectTo(host.qp);
  for (int round = 0; round <= kRounds; ++round) {
    if (round < kRounds) {
      ASSERT_OK(host.qp.Receive({}));
    }
    ASSERT_OK(host.qp.Send({}));
    for (int n = round < kRounds ? 2 : 1; n > 0; --n) {
      ASSERT_THAT(host.cq.Wait(kPatience).value(), Succeeded(0));
    }
  }
  EXPECT_TRUE(child.Passed());
}

// With manual progress, nothing but closing or exit() can send a second ack.
void ExpectALostAckToBeRepeated(bool exits) {
  const auto lose_the_ack = [&](Host& host, Channel& channel) {
    const bool lost = host.qp.Receive({}).ok() && channel.Barrier().ok() &&
                      host.cq.Wait(kPatience).ok() && host.device.counters().faults_lost > 0;
    if (exits) std::exit(lost ? 0 : 1);
    return lost;
  };
  Child child(lose_the_ack,
              {.progress = Progress::kManual, .linger = 1s, .faults = {.loss = 0.5, .seed = 3}});
  Host host(Device::Open().value());
  ASSERT_OK(child.ConnectTo(host.qp).Barrier());
  ASSERT_OK(host.qp.Send({}));
  EXPECT_THAT(host.cq.Wait(kPatience).value(), Succeeded(0));
  EXPECT_TRUE(child.Passed());
}

TEST(Processes, AClosingDeviceStaysToRepeatALostAck) { ExpectALostAckToBeRepeated(false); }

TEST(Processes, ExitStaysToRepeatALostAck) { ExpectALostAckToBeRepeated(true); }

// Made before any device, so it is destroyed after they have settled.
struct LastDestructor {
  ~LastDestructor() {
    if (check && !check()) _exit(1);
  }

  std::function<bool()> check;
} last_destructor;

TEST(Processes, ExitPlacesNothingNewWhileItStays) {
  const auto exit_on_a_write = [](Host& host, Channel& channel) -> bool {
    const Memory target(host.domain, 64);
    last_destructor.check = [&] { return target.IsZero(); };
    std::exit(channel.Exchange(target.region.remote()).ok() && channel.Barrier().ok() ? 0 : 1);
  };
  Child child(exit_on_a_write, {.progress = Progress::kManual});
  Host host(Device::Open().value());
  Channel channel = child.ConnectTo(host.qp);
  const Memory source(host.domain, Pattern(64, 1));
  ASSERT_OK(host.qp.Write(source.region, channel.Exchange(RemoteBuffer{}).value()));
  ASSERT_OK(channel.Barrier());
  EXPECT_TRUE(child.Passed());
}

}  // namespace
}  // namespace metaroce::test
