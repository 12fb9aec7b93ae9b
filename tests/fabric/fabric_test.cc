// The whole library on the kernel's network, while faults come and go. Run it as
//
//   tools/fabric/fabric.sh start -w -e build/tests/bin/fabric_test
//
// A busy machine looks like delay, loss and even a silent plane. So these tests wait for what must
// come, and never say how soon or that nothing else did.

#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <future>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "transfer.h"

namespace metaroce::test {
namespace {

constexpr uint16_t kAll = 0b1111;

constexpr uint16_t AllBut(int plane) { return kAll & ~(1U << plane); }

// Returns the first line that it prints, or nothing if it fails.
std::optional<std::string> Script(const std::string& arguments) {
  FILE* const output = popen(("'" METAROCE_FABRIC_SCRIPT "' " + arguments).c_str(), "re");
  if (output == nullptr) return std::nullopt;
  std::array<char, 64> line = {};
  const bool printed = fgets(line.data(), line.size(), output) != nullptr;
  if (pclose(output) != 0) return std::nullopt;
  return printed ? line.data() : "";
}

uint64_t BytesThrough(const std::string& router) {
  uint64_t bytes = 0;
  EXPECT_TRUE(absl::SimpleAtoi(Script("bytes " + router).value_or(""), &bytes));
  return bytes;
}

// Sleeps until the device has an event, and makes no call that would drive it.
void ExpectEvent(Device& device, EventKind kind, int plane) {
  pollfd readable = {device.EventFd().value(), POLLIN, 0};
  poll(&readable, 1, std::chrono::milliseconds(kPatience).count());
  const std::optional<AsyncEvent> event = device.PollEvent();
  ASSERT_TRUE(event.has_value()) << "no " << Name(kind);
  EXPECT_EQ(Name(event->kind), Name(kind));
  EXPECT_EQ(event->plane, plane);
  EXPECT_EQ(device.plane_states().at(plane).up, kind == EventKind::kPortUp);
}

class Fabric : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(Script("reset"));
    config_.transport.congestion_control = GetParam();
    config_.transport.timeout = kPatience;
    config_.planes = {"e0", "e1", "e2", "e3"};
  }

  void Connect() { transfer_.emplace(config_, config_); }

  void ConnectOverIpv6() {
    std::array<Config, 2> ends = {config_, config_};
    for (const int host : {1, 2}) {
      for (int i = 0; i < 4; ++i)
        ends[host - 1].planes[i] = absl::StrCat("fd00:", i, ":", host, "::2");
    }
    transfer_.emplace(ends[0], ends[1]);
  }

  // Connects, and runs until every plane is busy.
  testing::AssertionResult Start() {
    Connect();
    return transfer_->RunUntilCarriedBy(kAll);
  }

  // Changes the fabric while the transfer goes on.
  testing::AssertionResult Meanwhile(const std::string& arguments) {
    auto script = std::async(std::launch::async, Script, arguments);
    auto ran = transfer_->RunUntil(
        [&] { return script.wait_for(Duration::zero()) == std::future_status::ready; });
    return script.get() ? ran : testing::AssertionFailure() << "failed: fabric.sh " << arguments;
  }

  testing::AssertionResult RunUntilFit(uint16_t planes) {
    return transfer_->RunUntil(
        [&] { return transfer_->sender().qp.send_state().planes == planes; });
  }

  void ExpectMarksAreCounted() {
    ASSERT_TRUE(transfer_->RunUntilCarriedBy(kAll));
    EXPECT_EQ(received().ce_marks_received, 0);
    ASSERT_TRUE(Meanwhile("mark all 100 to2"));
    EXPECT_TRUE(transfer_->RunUntil([&] { return received().ce_marks_received >= 100; }));
    const Counters counters = received();
    uint64_t marks = 0;
    for (const PlaneCounters& plane : counters.planes) marks += plane.ce_marks_received;
    EXPECT_EQ(marks, counters.ce_marks_received);
  }

  void ExpectFailoverAndReturn(const std::string& fault, int plane) {
    ASSERT_TRUE(Meanwhile(fault));
    ASSERT_TRUE(RunUntilFit(AllBut(plane)));
    ASSERT_TRUE(transfer_->Run(4 * kMiB));
    ASSERT_TRUE(Meanwhile("reset"));
    ASSERT_TRUE(RunUntilFit(kAll));
    ASSERT_TRUE(transfer_->RunUntilCarriedBy(1U << plane));
  }

  void ExpectDrainAndRestore(const std::string& host, Device& device) {
    {
      const Visit visit(host);
      ASSERT_OK(device.Drain(3));
    }
    EXPECT_TRUE(device.plane_states().at(3).drained);
    ASSERT_TRUE(RunUntilFit(AllBut(3)));
    ASSERT_TRUE(transfer_->Run(4 * kMiB));
    const uint64_t before = sent().planes[3].packets_sent;
    ASSERT_TRUE(transfer_->Run(4 * kMiB));
    EXPECT_EQ(sent().planes[3].packets_sent, before);
    {
      const Visit visit(host);
      ASSERT_OK(device.Restore(3));
    }
    EXPECT_TRUE(transfer_->RunUntilCarriedBy(1U << 3));
  }

  Device& sender() { return transfer_->sender().device; }
  Device& receiver() { return transfer_->receiver().device; }
  Counters sent() { return sender().counters(); }
  Counters received() { return receiver().counters(); }

  Config config_;
  std::optional<Transfer> transfer_;
};

TEST_P(Fabric, EveryPlaneCarriesDataAndNoneCrossesOver) {
  const uint64_t crossed = BytesThrough("core");
  ASSERT_TRUE(Start());
  EXPECT_EQ(BytesThrough("core"), crossed);
  for (const PlaneState& plane : sender().plane_states()) {
    EXPECT_TRUE(plane.up);
    EXPECT_EQ(plane.gbps, 0);
  }
}

TEST_P(Fabric, MarksArriveOverIpv4) {
  Connect();
  ExpectMarksAreCounted();
}

TEST_P(Fabric, MarksArriveOverIpv6) {
  ConnectOverIpv6();
  ExpectMarksAreCounted();
}

TEST_P(Fabric, RecoversFromLossBothWays) {
  ASSERT_TRUE(Script("loss all 5"));
  Connect();
  ASSERT_TRUE(transfer_->Run(8 * kMiB));
  // About 100 are expected.
  EXPECT_GT(received().necessary_retransmissions_received + received().necessary_timeouts_received,
            20);
}

// A connection's few flows may all hash to one spine, so it may take another.
TEST_P(Fabric, EntropyReachesBothSpines) {
  config_.planes = {"x"};
  uint64_t lesser = 0;
  for (int tries = 0; tries < 10 && lesser < kMiB / 4; ++tries) {
    const std::array before = {BytesThrough("s0"), BytesThrough("s1")};
    Connect();
    ASSERT_TRUE(transfer_->Run(4 * kMiB));
    transfer_.reset();
    lesser = std::min(BytesThrough("s0") - before[0], BytesThrough("s1") - before[1]);
  }
  EXPECT_GE(lesser, kMiB / 4);
}

TEST_P(Fabric, LeavesAPlaneThatFallsSilentAndComesBack) {
  ASSERT_TRUE(Start());
  ExpectFailoverAndReturn("cut p1", 1);
  EXPECT_GT(sent().plane_failures, 0);
  EXPECT_GT(sent().plane_recoveries, 0);
  EXPECT_FALSE(sender().PollEvent().has_value());
}

TEST_P(Fabric, OutlivesAPlaneThatLosesOnlyAcks) {
  ASSERT_TRUE(Start());
  ASSERT_TRUE(Meanwhile("cut p2 to1"));
  ASSERT_TRUE(transfer_->Run(8 * kMiB));
  ASSERT_TRUE(Meanwhile("reset"));
  EXPECT_TRUE(transfer_->RunUntilCarriedBy(1U << 2));
}

TEST_P(Fabric, OutlivesAPlaneThatDropsThirtyPercent) {
  ASSERT_TRUE(Start());
  const uint64_t before = sent().retransmissions;
  ASSERT_TRUE(Meanwhile("loss p0 30"));
  ASSERT_TRUE(transfer_->Run(8 * kMiB));
  ASSERT_TRUE(transfer_->RunUntil([&] { return sent().retransmissions > before; }));
  ASSERT_TRUE(Meanwhile("reset"));
  EXPECT_TRUE(transfer_->RunUntilCarriedBy(1U << 0));
}

TEST_P(Fabric, LeavesAPlaneWhoseCarrierTheSenderLoses) {
  ASSERT_TRUE(Start());
  ExpectFailoverAndReturn("carrier p2 h1 off", 2);
  EXPECT_EQ(sender().PollEvent().value_or(AsyncEvent()).kind, EventKind::kPortDown);
  ExpectEvent(sender(), EventKind::kPortUp, 2);
}

TEST_P(Fabric, LeavesAPlaneWhoseCarrierTheReceiverLoses) {
  ConnectOverIpv6();
  ASSERT_TRUE(transfer_->RunUntilCarriedBy(kAll));
  ExpectFailoverAndReturn("carrier p3 h2 off", 3);
  EXPECT_EQ(receiver().PollEvent().value_or(AsyncEvent()).kind, EventKind::kPortDown);
  ExpectEvent(receiver(), EventKind::kPortUp, 3);
}

// One packet cannot find two planes silent, so it is the active port set that tells.
TEST_P(Fabric, AnIdleDeviceReportsLostCarriersAndItsNextAckTellsThePeer) {
  Connect();
  for (const int plane : {1, 2}) {
    ASSERT_TRUE(Script(absl::StrCat("carrier p", plane, " h2 off")));
    ExpectEvent(receiver(), EventKind::kPortDown, plane);
  }
  ASSERT_TRUE(transfer_->WriteOnePacket());
  EXPECT_EQ(transfer_->sender().qp.send_state().planes & 0b0110, 0);
  ASSERT_TRUE(Script("carrier p1 h2 on"));
  ExpectEvent(receiver(), EventKind::kPortUp, 1);
  EXPECT_TRUE(transfer_->RunUntilCarriedBy(1U << 1));
}

TEST_P(Fabric, EitherEndDrainsAndRestoresAPlane) {
  // Flows that time out on a descheduled peer would otherwise soon try the drained plane.
  config_.transport.port_migration_limit = 255;
  ASSERT_TRUE(Start());
  ExpectDrainAndRestore("h1", sender());
  ExpectDrainAndRestore("h2", receiver());
}

TEST_P(Fabric, CrossedWiringSendsEverythingThroughTheCore) {
  config_.transport.wiring = {0b0010, 0b0001, 0b1000, 0b0100};
  const uint64_t before = BytesThrough("core");
  ASSERT_TRUE(Start());
  ASSERT_TRUE(transfer_->Settle());
  uint64_t delivered = 0;
  for (const PlaneCounters& plane : received().planes) delivered += plane.bytes_received;
  EXPECT_GT(BytesThrough("core") - before, delivered);
}

// No plane is left whole, so only a pair of unlike ports can carry on.
TEST_P(Fabric, FullWiringOutlivesALostPortOnEveryPlane) {
  config_.planes = {"e0", "e1"};
  config_.transport.wiring = {0b11, 0b11};
  Connect();
  ASSERT_TRUE(transfer_->RunUntilCarriedBy(0b11));
  ASSERT_TRUE(Meanwhile("carrier p0 h1 off"));
  ASSERT_TRUE(Meanwhile("carrier p1 h2 off"));
  ASSERT_TRUE(transfer_->Run(4 * kMiB));
  ASSERT_TRUE(Meanwhile("reset"));
  EXPECT_TRUE(transfer_->RunUntilCarriedBy(0b11));
}

INSTANTIATE_TEST_SUITE_P(Each, Fabric, testing::Values("telemetry", "baseline"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace metaroce::test
