// Devices with the setting psp_key_file.

#include <fcntl.h>

#include <chrono>
#include <future>
#include <set>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "metaroce/channel.h"
#include "providers/udp/udp_provider.h"
#include "providers/wrappers/wrapper.h"
#include "tests/support/contact.h"
#include "tests/support/key_file.h"
#include "tests/support/process.h"
#include "tests/support/waiting.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Keyed : public testing::Test {
 protected:
  Host Add(const std::string& key_file) {
    return Host(network_.AddDevice({.psp_key_file = key_file}).value());
  }
  // Returns the completion of a write, or nothing if it has not ended within `limit`.
  std::optional<Completion> Write(Host& from, Memory& source, Memory& target, Duration limit) {
    from.done.clear();
    EXPECT_OK(from.qp.Write(source.region.local(), target.region.remote()));
    if (!network_.RunUntil([&] { return from.Collect() > 0; }, limit)) return std::nullopt;
    return from.done[0];
  }
  std::vector<std::pair<std::string, std::string>> Mismatches() const {
    return {{key_.path(), other_.path()}, {key_.path(), ""}, {"", key_.path()}};
  }

  KeyFile key_;
  KeyFile other_{'b'};
  SimNetwork network_{{.planes = 2}};
};

TEST_F(Keyed, MovesDataUnderFaultsWhichPspRefuses) {
  SimPair pair(
      {.network = {.planes = 4},
       .config = {.psp_key_file = key_.path(),
                  .faults = {.loss = 0.02, .reorder = 0.1, .duplicate = 0.05, .corrupt = 0.05}}});
  MoveEachWay(pair, 1 << 20);
  const Counters counters = pair.b.device.counters();
  EXPECT_GT(counters.psp_auth_failures, 0);
  EXPECT_GT(counters.psp_replays, 0);
  EXPECT_EQ(counters.crc_errors + counters.short_packets + counters.unknown_qp, 0);
}

// A probe that counted on an mCRC would be four bytes shorter than it claims.
TEST_F(Keyed, FindsExactlyWhatANarrowPathCarries) {
  for (size_t widest = 1000; widest < 1016; widest += 4) {
    SimPair pair({.config = {.psp_key_file = key_.path()}});
    pair.network.SetTap(
        [&](SimPacket& packet) { packet.drop = packet.datagram.bytes.size() > widest; });
    for (size_t size = 900; size < 980; size += 4) MoveEachWay(pair, size, 10s);
    MoveEachWay(pair, 4096, 10s);
    for (size_t size = 900; size < 980; size += 4) MoveEachWay(pair, size, 10s);
  }
}

TEST_F(Keyed, AnAddressWithOtherKeysIsRefusedAtOnce) {
  for (const auto& [ours, theirs] : Mismatches()) {
    const Address address = Address::Parse(Add(theirs).qp.address().Serialize()).value();
    EXPECT_THAT(Add(ours).qp.Connect(address),
                IsError(absl::StatusCode::kPermissionDenied, "psp_key_file"));
  }
}

TEST_F(Keyed, AContactWithOtherKeysFailsWithinSecondsAndIsCounted) {
  for (const auto& [ours, theirs] : Mismatches()) {
    Host a = Add(ours);
    Host b = Add(theirs);
    ASSERT_OK(b.qp.Discover(ContactOf(a.qp.address())));
    network_.RunFor(3s);
    ASSERT_OK(a.qp.Discover(ContactOf(b.qp.address())));
    Memory source(a.domain, Pattern(100, 1));
    Memory target(b.domain, 100);
    const Completion done = Write(a, source, target, 6s).value_or(Completion());
    EXPECT_EQ(done.status, CompletionStatus::kPeerUnreachable);
    EXPECT_THAT(CauseOf(done), HasSubstr("psp_key_file"));
    EXPECT_TRUE(target.IsZero());
    const Counters counters = b.device.counters();
    EXPECT_GT(theirs.empty() ? counters.psp_without_key
              : ours.empty() ? counters.psp_clear_packets
                             : counters.psp_auth_failures,
              0);
  }
}

TEST_F(Keyed, TheKeyIsNamedEvenIfNothingComesFromThePeer) {
  Host a(network_.AddDevice({.psp_key_file = key_.path(), .transport = {.timeout = 8s}}).value());
  Host b = Add(other_.path());
  ASSERT_OK(a.qp.Discover(ContactOf(b.qp.address())));
  Memory source(a.domain, 100);
  Memory target(b.domain, 100);
  EXPECT_THAT(CauseOf(Write(a, source, target, 9s).value_or(Completion())),
              HasSubstr("psp_key_file"));
}

// Its send has completed, but it waits for the handshake, and so must the closing device.
TEST_F(Keyed, ADatagramThatIsSentJustBeforeClosingArrives) {
  Host receiver(Device::Open({.psp_key_file = key_.path(), .progress = Progress::kManual}).value());
  DatagramQueuePair to = receiver.domain.CreateDatagramQueuePair(receiver.cq).value();
  to.Accept(0);
  Memory room(receiver.domain, 200);
  ASSERT_OK(to.Receive(room.region.local()));
  const Destination destination = {.host = receiver.device.endpoints()[0].host,
                                   .qp_number = to.number()};
  std::promise<void> sent;
  const std::jthread sending([&] {
    const Config config = {
        .psp_key_file = key_.path(), .linger = 1s, .transport = {.resend_datagrams = false}};
    Host sender(Device::Open(config).value());
    DatagramQueuePair from = sender.domain.CreateDatagramQueuePair(sender.cq).value();
    from.Accept(0);
    Memory text(sender.domain, Pattern(64, 1));
    EXPECT_OK(from.Send(text.region.local(), destination));
    EXPECT_OK(sender.cq.Wait(kForever).status());
    sent.set_value();
  });
  sent.get_future().wait();
  std::this_thread::sleep_for(20ms);
  EXPECT_OK(receiver.cq.Wait(10s).status());
}

TEST_F(Keyed, ADevicesConfigHoldsItsKeysWhenTheFileHasGone) {
  const Device device = Device::Open({.psp_key_file = test::KeyFile('b').path()}).value();
  EXPECT_OK(Listener::Open("127.0.0.1", 0, device.config()).status());
}

TEST_F(Keyed, AReceiverOfDatagramsSaysWhyItRefusesThem) {
  const test::KeyFile other('b');
  int host = 0;
  for (const auto& [senders, receivers, cause] :
       {std::tuple(key_.path(), other.path(), "are under another key"),
        {key_.path(), "", "are under PSP"},
        {"", key_.path(), "are not under PSP"}}) {
    // At addresses of their own, so that they neither disturb another test nor are disturbed.
    const std::vector<std::string> planes = {absl::StrCat("127.20.0.", ++host)};
    Host receiver(
        Device::Open({.planes = planes, .psp_key_file = receivers, .progress = Progress::kManual})
            .value());
    Host sender(Device::Open({.planes = planes, .psp_key_file = senders}).value());
    DatagramQueuePair from = sender.domain.CreateDatagramQueuePair(sender.cq).value();
    from.Accept(0);
    Memory text(sender.domain, Pattern(64, 1));
    const DatagramQueuePair waiting = receiver.domain.CreateDatagramQueuePair(receiver.cq).value();
    const Destination to = {.host = receiver.device.endpoints()[0].host,
                            .qp_number = waiting.number()};
    const auto has_refused = [&] {
      const Counters counters = receiver.device.counters();
      return counters.psp_clear_packets + counters.psp_without_key + counters.psp_auth_failures > 6;
    };
    testing::internal::CaptureStderr();
    for (int i = 0; i < 100 && !has_refused(); ++i) {
      EXPECT_OK(from.Send(text.region.local(), to));
      EXPECT_FALSE(receiver.cq.Wait(100ms).ok());
    }
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr(cause));
  }
}

TEST_F(Keyed, APeerThatIsOnlyStoppedGetsTheWholeTimeout) {
  Host a = Add(key_.path());
  Host b = Add(key_.path());
  // All that it has sent so far was damaged.
  for (const size_t damaged : {0, 2, 30}) {
    network_.SetTap([=](SimPacket& packet) { packet.datagram.bytes[damaged] ^= std::byte{0x20}; });
    if (damaged == 0) {
      ASSERT_OK(b.qp.Discover(ContactOf(a.qp.address())));
    }
    network_.RunFor(5ms);
  }
  network_.SetTap(nullptr);
  network_.SetPaused(1, true);
  ASSERT_OK(a.qp.Discover(ContactOf(b.qp.address())));
  Memory source(a.domain, Pattern(100, 1));
  Memory target(b.domain, 100);
  EXPECT_FALSE(Write(a, source, target, 100s));
  network_.SetPaused(1, false);
  ASSERT_TRUE(network_.RunUntil([&] { return a.Collect() > 0; }, 2s));
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST_F(Keyed, AnswersNoClearPacketNotEvenAPing) {
  Host keyed = Add(key_.path());
  Host clear = Add("");
  Address address = keyed.qp.address();
  address.psp_key_ids.clear();
  size_t answers = 0;
  network_.SetTap([&](SimPacket& packet) { answers += packet.from_host == 0 ? 1 : 0; });
  ASSERT_OK(clear.qp.Connect(address));
  ASSERT_OK(clear.qp.Ping());
  Memory source(clear.domain, Pattern(100, 1));
  Memory target(keyed.domain, 100);
  Write(clear, source, target, 1s);
  network_.SetTap(nullptr);
  EXPECT_EQ(answers, 0);
  EXPECT_GT(keyed.device.counters().psp_clear_packets, 1);
}

// Without PSP, nothing tells a datagram from a copy that comes in a later life of its QP's number.
TEST_F(Keyed, ARecordedDatagramIsNotDeliveredToALaterProcess) {
  const Config config = {.psp_key_file = key_.path()};
  Host sender = Add(key_.path());
  std::optional<Host> receiver = Add(key_.path());
  const std::unique_ptr<Provider> intruder = network_.AddHost();
  std::vector<std::pair<std::vector<std::byte>, Route>> recording;
  network_.SetTap([&](SimPacket& packet) {
    const auto& [bytes, route] = packet.datagram;
    if (packet.from_host == 0)
      recording.emplace_back(std::vector(bytes.begin(), bytes.end()), route);
  });
  DatagramQueuePair from = sender.domain.CreateDatagramQueuePair(sender.cq).value();
  from.Accept(0);
  Memory text(sender.domain, Pattern(64, 1));
  constexpr uint32_t kNumber = 0x1234;
  const auto receives = [&](const auto& send) {
    DatagramQueuePair to =
        receiver->domain.CreateDatagramQueuePair(receiver->cq, {.number = kNumber}).value();
    to.Accept(0);
    Memory room(receiver->domain, 200);
    EXPECT_OK(to.Receive(room.region.local()));
    send();
    return network_.RunUntil([&] { return receiver->Collect() > 0; }, 1s);
  };
  const auto send = [&] {
    EXPECT_OK(from.Send(text.region.local(),
                        {.host = receiver->device.endpoints()[0].host, .qp_number = kNumber}));
  };
  ASSERT_TRUE(receives(send));
  network_.RunFor(1s);
  network_.SetTap(nullptr);

  receiver.reset();
  receiver.emplace(network_.ReopenDevice(1, config).value());
  EXPECT_FALSE(receives([&] {
    for (auto& [bytes, route] : recording) {
      const Datagram datagram = {bytes, route};
      intruder->Send(network_.now(), {&datagram, 1});
    }
  }));
  receiver->Collect();
  receiver->done.clear();
  EXPECT_TRUE(receives(send));
}

TEST_F(Keyed, AFileThatOthersCanReadOpensNoDevice) {
  const KeyFile open("version = 1\n", 0644);
  EXPECT_THAT(Device::Open({.psp_key_file = open.path()}).status(),
              IsError(absl::StatusCode::kPermissionDenied, "chmod 600"));
}

// Writes the nonce of each packet that it sends to a descriptor.
class NonceLog final : public ProviderWrapper {
 public:
  NonceLog(std::unique_ptr<Provider> inner, int log)
      : ProviderWrapper(std::move(inner)), log_(log) {}

  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    return std::make_unique<NonceLog>(inner().OpenShard().value(), log_);
  }
  void Send(Time now, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) EXPECT_EQ(write(log_, &datagram.bytes[4], 12), 12);
    inner().Send(now, datagrams);
  }
  std::span<const Datagram> Receive(Time now) override { return inner().Receive(now); }

 private:
  int log_;
};

TEST_F(Keyed, NoNonceRepeatsAcrossShardsRestartsAndForksEvenWithASeed) {
  const int log = memfd_create("nonces", 0);
  ASSERT_EQ(fcntl(log, F_SETFL, O_APPEND), 0);
  const auto transfer = [&] {
    const Config config = {.psp_key_file = key_.path(), .stat = false, .threads = 2};
    Device device =
        Device::Open(config,
                     {.provider = std::make_unique<NonceLog>(OpenUdpProvider(config).value(), log),
                      .seed = 1})
            .value();
    Host host(std::move(device));
    CompletionQueue cq = host.device.CreateCompletionQueue().value();
    QueuePair peer = host.domain.CreateQueuePair(cq).value();
    Connect(host.qp, peer);
    Memory source(host.domain, Pattern(100'000, 1));
    Memory target(host.domain, 100'000);
    ASSERT_OK(host.qp.Write(source.region.local(), target.region.remote()));
    ASSERT_TRUE(Eventually([&] { return host.Collect() > 0; }));
    EXPECT_EQ(target.bytes, source.bytes);
  };
  transfer();
  for (int child = 0; child < 2; ++child) EXPECT_TRUE(InChild([&] { transfer(); }));
  transfer();

  std::set<std::string> nonces;
  std::set<std::string> spis;
  std::string nonce(12, '\0');
  for (off_t at = 0; pread(log, nonce.data(), nonce.size(), at) > 0; at += std::ssize(nonce)) {
    EXPECT_TRUE(nonces.insert(nonce).second);
    spis.insert(nonce.substr(0, 4));
  }
  close(log);
  EXPECT_EQ(spis.size(), 8);
}

}  // namespace
}  // namespace metaroce::test
