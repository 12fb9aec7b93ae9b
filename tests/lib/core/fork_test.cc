// What a forked child can and cannot do with what it inherits.

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/unique_fd.h"
#include "tests/support/host.h"
#include "tests/support/process.h"

namespace metaroce::test {
namespace {

using testing::Each;

// One of every kind of object, connected to itself.
struct Everything {
  Everything() { Connect(host.qp, other); }

  void Write(uint64_t id) {
    ASSERT_OK(host.qp.Write(source.region, target.region.remote(), {.id = id}));
  }
  void Await(uint64_t id) { ASSERT_THAT(host.cq.Wait(kForever).value(), Succeeded(id)); }

  Host host{Device::Open().value()};
  SharedReceiveQueue shared = host.domain.CreateSharedReceiveQueue().value();
  QueuePair other = host.domain.CreateQueuePair(host.cq, {.shared_receives = &shared}).value();
  Tag tag = other.CreateTag(1, host.cq).value();
  Memory source{host.domain, Pattern(1 << 20, 1)};
  Memory target{host.domain, 1 << 20};
};

void ExpectEveryCallToFail(Everything& all) {
  auto& [device, domain, cq, qp, done] = all.host;
  const MemoryRegion& region = all.source.region;
  Completion completion;
  const std::vector<absl::Status> results = {
      device.CreateCompletionQueue().status(),
      device.EventFd().status(),
      device.Drain(0),
      device.CreateProtectionDomain().Register(all.target.bytes).status(),
      domain.CreateQueuePair(cq).status(),
      domain.CreateSharedReceiveQueue().status(),
      cq.Poll({&completion, 1}).status(),
      cq.Wait().status(),
      cq.Arm().status(),
      cq.Resize(8),
      qp.Connect({}),
      qp.Discover({}),
      qp.Adjust({}),
      qp.CreateTag(2, cq).status(),
      qp.Reset(),
      qp.Write(region, region.remote()),
      qp.Receive({}),
      qp.Ping(),
      qp.SetFirstSent({}),
      qp.SetFirstReceived({}),
      qp.error(),
      all.shared.Receive({}),
      all.shared.Resize(8)};
  EXPECT_THAT(results, Each(IsError(absl::StatusCode::kFailedPrecondition, "fork()")));

  device.HandOver();
  cq.RequestNotification();
  qp.Abort();
  all.tag.AbortTag();
  all.shared.SetLimit(1);
  EXPECT_EQ(device.Progress(), kNever);
  EXPECT_FALSE(device.PollEvent());
  EXPECT_TRUE(device.planes().empty() && device.endpoints().empty() &&
              device.plane_states().empty());
  EXPECT_TRUE(qp.address().planes.empty() && qp.profile().empty());
  EXPECT_EQ(qp.number() + qp.mtu() + qp.send_room() + qp.send_state().qwnd, 0U);
  EXPECT_EQ(device.counters().data_packets_sent + qp.counters().data_packets_sent, 0U);
}

TEST(Fork, AChildThatDestroysWhatItInheritedLeavesTheTransferAlone) {
  auto all = std::make_unique<Everything>();
  for (int round = 0; round < 8; ++round) {
    for (int id = 0; id < 4; ++id) all->Write(id);
    ASSERT_TRUE(InChild([&] { all.reset(); }));
    for (int id = 0; id < 4; ++id) all->Await(id);
  }
  EXPECT_TRUE(all->target.bytes == all->source.bytes);
}

TEST(Fork, AChildNeverWaitsForALockThatAnotherThreadHeld) {
  auto all = std::make_unique<Everything>();
  std::promise<void> holding;
  std::promise<void> forked;
  const auto hold = [&] {
    holding.set_value();
    forked.get_future().wait();
  };
  CompletionQueue cq = all->host.device.CreateCompletionQueue({.on_notification = hold}).value();
  QueuePair qp = all->host.domain.CreateQueuePair(cq).value();
  ASSERT_OK(qp.Receive({}));
  cq.RequestNotification();
  std::thread holder([&] { qp.Abort(); });
  holding.get_future().wait();

  EXPECT_TRUE(InChild([&] {
    ExpectEveryCallToFail(*all);
    Everything own;
    all.reset();
    own.Write(1);
    own.Await(1);
  }));
  forked.set_value();
  holder.join();
  all->Write(2);
  all->Await(2);
}

// As after daemon(), or the death of a job that had workers.
TEST(Fork, AChildThatOutlivesItsParentKeepsNeitherItsPortNorItsCapture) {
  const std::filesystem::path directory = testing::TempDir() + "fork-" + std::to_string(getpid());
  std::filesystem::create_directory(directory);
  Config config;
  config.udp_port = 27000 + getpid() % 4096;  // Clear of other tests.
  config.capture = directory / "a.pcap";
  const uint32_t port = Device::Open(config)->endpoints()[0].port;

  std::array<int, 2> ends = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);
  char byte = 0;
  ASSERT_TRUE(InChild([&] {
    ours = {};
    const Device device = Device::Open(config).value();
    if (ForkToRun() != 0) _exit(device.endpoints()[0].port == port ? 0 : 1);
    _exit(write(theirs.get(), &byte, 1) + read(theirs.get(), &byte, 1));
  }));
  ASSERT_EQ(read(ours.get(), &byte, 1), 1);

  EXPECT_EQ(Device::Open(config)->endpoints()[0].port, port);
  EXPECT_EQ(std::filesystem::remove_all(directory), 2U) << "the directory and one file";
}

// So that a server can give each client a process, with a device of its own.
TEST(Fork, AChannelPassesToAChildAsASocketDoes) {
  std::optional<Listener> listener = Listener::Open("127.0.0.1", 0).value();
  Channel client = Channel::Connect("127.0.0.1", listener->port()).value();
  std::optional<Channel> server = listener->Accept().value();
  ASSERT_TRUE(InChild([&] {
    EXPECT_OK(server->Send("child"));
    server.reset();
    listener.reset();
  }));
  ASSERT_OK(server->Send("parent"));
  EXPECT_EQ(client.Receive().value(), "child");
  EXPECT_EQ(client.Receive().value(), "parent");
  EXPECT_OK(Channel::Connect("127.0.0.1", listener->port()).status());
}

}  // namespace
}  // namespace metaroce::test
