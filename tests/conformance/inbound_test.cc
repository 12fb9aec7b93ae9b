// What the host answers to packets that only another implementation sends (chapters 5 and 8).

#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <optional>
#include <thread>
#include <vector>

#include "script.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using wire::AckStatus;
using wire::EchoError;
using wire::Fsn;
using wire::Opcode;

// Sends `packet` under that opcode on tag 1, and expects the whole QP to fail.
void ExpectFatal(Script& peer, wire::DataPacket packet, uint8_t opcode) {
  ASSERT_OK(peer.tag(0).Receive({}));
  ASSERT_OK(peer.tag(1).error());
  packet.meth.tag = 1;
  std::vector<std::byte> bytes = Script::Unsealed(packet);
  bytes[0] = std::byte{opcode};
  peer.SendSealed(bytes);
  const wire::AckPacket nak = peer.Run().at(0).ack;
  EXPECT_EQ(nak.status, AckStatus::kInvalidRequest);
  EXPECT_EQ(nak.tag, 1);
  EXPECT_EQ(nak.cumulative_fsn, packet.meth.fsn);
  EXPECT_EQ(nak.max_fsn, packet.meth.fsn);
  EXPECT_EQ(nak.cdmsn, packet.meth.msn);
  EXPECT_EQ(nak.echo, packet.meth.timestamp);

  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Ended(0, CompletionStatus::kFlushed)));
  EXPECT_EQ(peer.host.device.PollEvent().value().kind, EventKind::kQueuePairError);
  EXPECT_EQ(peer.Ask(peer.Increment(0)).status, AckStatus::kOperationalError);
  EXPECT_TRUE(peer.memory.IsZero());
  EXPECT_EQ(peer.counters().invalid_request_naks_sent, 1U);
  EXPECT_EQ(peer.counters().operation_naks_sent, 1U);
}

TEST(Naks, AMisalignedAtomicFailsTheQp) {
  Script peer;
  wire::DataPacket packet = peer.Increment(0);
  packet.atomic.address += 4;
  ExpectFatal(peer, packet, 0xd4);
}

TEST(Naks, AReservedAtomicFailsTheQpAndIsNamed) {
  for (const uint8_t opcode : {0xd3, 0xd6, 0xd7}) {
    Script peer;
    ExpectFatal(peer, peer.Increment(3), opcode);
  }
}

TEST(Naks, ReliableControlFailsTheQp) {
  Script peer;
  ExpectFatal(peer, peer.Data(Opcode::kReliableControl, 0), 0xde);
}

// Any other echo makes the sender discard the NAK as too old (§4.2.3).
TEST(Naks, OfAReservedOpcodeEchoesTheFlowsLatestTimestamp) {
  Script peer;
  ASSERT_OK(peer.host.qp.Receive({}));
  const wire::DataPacket good = peer.Message(0, 0);
  peer.Ask(good);
  std::vector<std::byte> bytes = Script::Unsealed(peer.Message(0, 1));
  bytes[0] = std::byte{0xc5};
  peer.SendSealed(bytes);
  const wire::AckPacket nak = peer.Run().at(0).ack;
  EXPECT_EQ(nak.status, AckStatus::kInvalidRequest);
  EXPECT_EQ(nak.cumulative_fsn, Fsn(1));
  EXPECT_EQ(nak.echo.value(), good.meth.timestamp.value());
}

TEST(Naks, TheFlowIsCheckedBeforeTheOpcode) {
  Script peer({.receive_flows = 2});
  wire::DataPacket packet = peer.Message(0, 0);
  packet.base.flow = 2;
  std::vector<std::byte> bytes = Script::Unsealed(packet);
  bytes[0] = std::byte{0xc5};
  peer.SendSealed(bytes);
  EXPECT_EQ(peer.Run().at(0).ack.status, AckStatus::kFlowUnsupported);
  EXPECT_EQ(peer.counters().flow_naks_sent, 1U);
  EXPECT_OK(peer.host.qp.error());
}

TEST(Naks, TheFsnIsCheckedFirstThenTheMessageThenThePayload) {
  Script peer;
  wire::DataPacket packet = peer.Write(30000, peer.memory.region.remote(), {});
  packet.reth.key ^= 1;
  packet.meth.fsn = Fsn(1000);
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kInOrder);
  packet.meth.fsn = Fsn(0);
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kHrnr);
  EXPECT_OK(peer.host.qp.error());
  packet.meth.msn = wire::Msn(0);
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kAddressInvalid);
  EXPECT_EQ(peer.counters().access_naks_sent, 1U);
  EXPECT_EQ(peer.host.device.PollEvent().value().kind, EventKind::kTagError);
}

TEST(Naks, AReadOrAtomicBeyondTheLimitDrawsAnHrnrAndMayComeAgain) {
  for (const bool atomic : {false, true}) {
    Script peer({.max_responses = 2});
    peer.Send(peer.Read(0));
    peer.Send(peer.Read(1));
    const Seen response = Only(Opcode::kReadResponse, peer.Run()).at(1);
    const wire::DataPacket third = atomic ? peer.Increment(2) : peer.Read(2);
    EXPECT_EQ(peer.Ask(third).status, AckStatus::kHrnr);
    EXPECT_TRUE(peer.memory.IsZero());

    peer.Send(peer.AckOf(response));
    peer.Run();
    peer.Send(third);
    EXPECT_THAT(Only(atomic ? Opcode::kAtomicAck : Opcode::kReadResponse, peer.Run()), SizeIs(1));
  }
}

TEST(Naks, AWriteWhosePacketsDisagreeOnTheRethIsRefused) {
  Script peer;
  const std::vector<std::byte> payload = Pattern(Script::kMtu, 1);
  const RemoteBuffer all = peer.memory.region.remote();
  EXPECT_EQ(peer.Ask(peer.Write(0, all.Slice(0, 512), payload)).status, AckStatus::kInOrder);
  wire::DataPacket second = peer.Write(0, all.Slice(1024, 512), payload);
  second.meth.posn = 1;
  EXPECT_EQ(peer.Ask(second).status, AckStatus::kInvalidRequest);
}

TEST(Responses, WithAnUnknownMsnAreDroppedUnacknowledged) {
  for (const Opcode opcode : {Opcode::kReadResponse, Opcode::kAtomicAck}) {
    Script peer;
    const std::vector<std::byte> payload = Pattern(8, 1);
    ASSERT_OK(peer.host.qp.Read(peer.memory.region.Slice(0, 8), {0x1000, 8, 1}));
    const Seen request = peer.Run().at(0);
    const uint16_t msn = request.data.meth.msn.value();
    peer.Send(peer.AckOf(request));
    peer.Send(peer.Data(opcode, msn + 1, payload));
    EXPECT_THAT(peer.Run(), IsEmpty());
    EXPECT_TRUE(peer.memory.IsZero());
    EXPECT_EQ(peer.counters().unmatched_responses, 1U);

    const wire::AckPacket ack = peer.Ask(peer.Data(Opcode::kReadResponse, msn, payload));
    EXPECT_EQ(ack.cumulative_fsn, Fsn(0) - 1);
    EXPECT_EQ(ack.delivered, Bits({1}));
    peer.host.Collect();
    EXPECT_THAT(peer.host.done, ElementsAre(Succeeded(0)));
  }
}

TEST(Responses, ThatAreNeverAcknowledgedFailTheQpAndNameTheirTag) {
  Script peer({.timeout = 100ms});
  peer.tag(4);
  wire::DataPacket read = peer.Read(0);
  read.meth.tag = 4;
  peer.Send(read);
  peer.Run(1s);
  EXPECT_EQ(peer.host.device.PollEvent().value().kind, EventKind::kQueuePairError);
  const AsyncEvent event = peer.host.device.PollEvent().value();
  EXPECT_EQ(event.kind, EventKind::kTagError);
  EXPECT_EQ(event.tag, 4);
}

// Linux drops these over IPv6 unless the socket asks for them.
TEST(Leniency, AUdpChecksumMayBeZero) {
  absl::StatusOr<Device> device = Device::Open({.planes = {"::1"}});
  if (!device.ok()) GTEST_SKIP() << device.status();
  const Host host(*std::move(device));
  const Endpoint listener = host.qp.address().planes[0];
  sockaddr_in6 to = {};
  to.sin6_family = AF_INET6;
  to.sin6_port = htons(listener.port);
  std::memcpy(&to.sin6_addr, listener.host.data(), listener.host.size());

  const int fd = socket(AF_INET6, SOCK_DGRAM, 0);
  const int on = 1;
  EXPECT_EQ(setsockopt(fd, SOL_UDP, UDP_NO_CHECK6_TX, &on, sizeof(on)), 0);
  const std::array<char, 4> runt = {};  // It is counted, and draws no answer.
  EXPECT_EQ(sendto(fd, runt.data(), runt.size(), 0, reinterpret_cast<sockaddr*>(&to), sizeof(to)),
            4);
  close(fd);
  for (int i = 0; i < 5000 && host.device.counters().short_packets == 0; ++i) {
    std::this_thread::sleep_for(1ms);
  }
  EXPECT_EQ(host.device.counters().short_packets, 1U);
}

TEST(Leniency, ReservedFieldsMayBeNonzero) {
  Script peer;
  ASSERT_OK(peer.host.qp.Receive({}));
  std::vector<std::byte> data = Script::Unsealed(peer.Message(0, 0));
  data[1] = std::byte{0xff};
  data[17] |= std::byte{0x10};
  peer.SendSealed(data);
  ASSERT_OK(peer.host.qp.Send({}));
  std::vector<std::byte> ack =
      Script::Unsealed(peer.AckOf(Only(Opcode::kSendLast, peer.Run()).at(0)));
  for (const size_t offset : {1, 19, 24, 25}) ack[offset] = std::byte{0xff};
  ack[12] |= std::byte{0xf0};
  peer.SendSealed(ack);
  peer.Run();
  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Succeeded(0), Succeeded(0)));
}

TEST(Leniency, APayloadNeedNotBePadded) {
  Script peer;
  const std::vector<std::byte> payload = Pattern(5, 1);
  ASSERT_OK(peer.host.qp.Receive(peer.Packets(1)));
  std::vector<std::byte> bytes = Script::Unsealed(peer.Message(0, 0));
  for (const std::byte byte : payload) bytes.push_back(byte);
  peer.SendSealed(bytes);
  peer.Run();
  ASSERT_EQ(peer.host.Collect(), 1U);
  EXPECT_EQ(peer.host.done[0].bytes, 5U);
  EXPECT_TRUE(std::equal(payload.begin(), payload.end(), peer.memory.bytes.begin()));
}

TEST(Leniency, FourBytesTooManyAreNotPadding) {
  Script peer;
  ASSERT_OK(peer.host.qp.Receive(peer.memory.region.Slice(0, 4)));
  const std::vector<std::byte> payload = Pattern(8, 1);
  EXPECT_EQ(peer.Ask(peer.Data(Opcode::kSendLast, 0, payload)).status, AckStatus::kInvalidRequest);
  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Ended(0, CompletionStatus::kLocalLengthError)));
}

TEST(Leniency, AWritesCsnIsIgnoredAndItsEndIsAckedUnasked) {
  Script peer;
  const std::vector<std::byte> payload = Pattern(Script::kMtu, 1);
  for (uint16_t posn = 0; posn < 2; ++posn) {
    wire::DataPacket packet = peer.Write(0, peer.memory.region.remote().Slice(0, 512), payload);
    packet.meth.posn = posn;
    packet.meth.csn = wire::Csn(1234 + posn);
    packet.meth.ack_request = false;
    peer.Send(packet);
  }
  const std::vector<Seen> acks = peer.Run();
  ASSERT_THAT(acks, SizeIs(1));
  EXPECT_EQ(acks[0].ack.status, AckStatus::kInOrder);
  EXPECT_EQ(acks[0].ack.cdmsn, wire::Msn(0));
}

wire::ControlPacket EchoRequest(const Script& peer) {
  return {.base = peer.Header(Opcode::kUnreliableControl),
          .control = {.response_id = 0x1234, .timestamp = wire::Timestamp(99U)},
          .echo = {.flow_count = 3}};
}

// Checks all that the response repeats, and returns its error state.
std::optional<EchoError> AskEcho(Script& peer, const wire::ControlPacket& request) {
  const size_t before = peer.control_count();
  peer.Send(request);
  peer.Run();
  if (peer.control_count() != before + 1) return std::nullopt;
  const wire::ControlPacket response = peer.last_control();
  EXPECT_EQ(response.base, (wire::BaseHeader{Opcode::kUnreliableControl, request.base.flow,
                                             request.base.source_qp, request.base.destination_qp}));
  EXPECT_EQ(response.control,
            (wire::ControlHeader{wire::ControlType::kEchoResponse, 0x1234, wire::Timestamp(99U)}));
  EXPECT_EQ(response.echo.tag, request.echo.tag);
  EXPECT_EQ(response.echo.flow_count, peer.host.device.config().transport.receive_flows);
  EXPECT_TRUE(std::equal(response.payload.begin(), response.payload.end(), request.payload.begin(),
                         request.payload.end()));
  return response.echo.error;
}

TEST(Echo, RepeatsTheRequestAndSaysWhatIsMissing) {
  Script peer({.receive_flows = 8});
  const std::vector<std::byte> payload = Pattern(40, 1);
  wire::ControlPacket request = EchoRequest(peer);
  request.payload = payload;
  request.base.flow = 7;
  EXPECT_EQ(AskEcho(peer, request), EchoError::kNone);
  request.echo.tag = 9;
  EXPECT_EQ(AskEcho(peer, request), EchoError::kUnknownTag);
  peer.tag(9);
  request.base.flow = 8;
  EXPECT_EQ(AskEcho(peer, request), EchoError::kFlowUnsupported);
  request.base.destination_qp ^= 0x100;
  EXPECT_EQ(AskEcho(peer, request), EchoError::kUnknownQp);
  EXPECT_EQ(peer.counters().pings_answered, 4U);
}

TEST(Echo, NamesASourceAddressThatIsNotThePeers) {
  Script peer({}, /*connect=*/false);
  const auto other_host = peer.network.AddHost();
  Address address = peer.address();
  address.planes[0].host = other_host->info().planes[0].host;
  ASSERT_OK(peer.host.qp.Connect(address));
  EXPECT_EQ(AskEcho(peer, EchoRequest(peer)), EchoError::kWrongSourceAddress);
}

TEST(Echo, ReturnsAPayloadLongerThanAnyMtu) {
  Script peer;
  const std::vector<std::byte> payload = Pattern(8900, 1);
  wire::ControlPacket request = EchoRequest(peer);
  request.payload = payload;
  EXPECT_EQ(AskEcho(peer, request), EchoError::kNone);
}

TEST(Echo, OurRequestIsOnFlowZeroAndNamesItsTagAndOurFlowCount) {
  Script peer({.flows = 5});
  ASSERT_OK(peer.tag(3).Ping());
  peer.Run();
  EXPECT_EQ(peer.last_control().base.flow, 0);
  EXPECT_EQ(peer.last_control().echo, (wire::EchoHeader{.tag = 3, .flow_count = 5}));
}

TEST(Counted, AcksAndRetransmissionsReceivedByKind) {
  Script peer;
  for (int i = 0; i < 2; ++i) ASSERT_OK(peer.host.qp.Receive({}));
  wire::DataPacket first = peer.Message(0, 0);
  peer.Send(peer.Message(0, 1), kEcnCongested);
  EXPECT_EQ(peer.Run().at(0).ack.ce_count, 1);
  first.meth.retransmission = first.meth.timeout = true;
  for (int i = 0; i < 3; ++i) peer.Ask(first);

  for (const Counters& c : {peer.counters(), peer.host.qp.counters()}) {
    EXPECT_THAT((std::vector{c.acks_sent, c.sacks_sent, c.cnp_acks_sent}), ElementsAre(4, 1, 1));
    EXPECT_THAT((std::vector{c.necessary_retransmissions_received, c.necessary_timeouts_received,
                             c.spurious_retransmissions_received, c.spurious_timeouts_received}),
                ElementsAre(1, 1, 2, 2));
  }
}

}  // namespace
}  // namespace metaroce::test
