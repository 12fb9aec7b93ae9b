#include "providers/ibverbs/framing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "hosts.h"
#include "providers/ibverbs/port.h"

namespace metaroce::ibverbs {
namespace {

struct Arrival {
  Arrival(Network network, const char* gid, std::vector<uint8_t> grh)
      : ours{network, HostOf(gid)}, buffer(std::move(grh)) {
    buffer.resize(kGrhBytes + 100);
    completion.wc_flags = IBV_WC_GRH | IBV_WC_WITH_IMM;
    completion.byte_len = kGrhBytes + 64;
    completion.imm_data = htonl(0x01123456);
    completion.src_qp = 19;
    completion.slid = 4;
  }
  std::optional<Datagram> Read() {
    return Unframe(ours, completion, std::as_writable_bytes(std::span(buffer)));
  }

  Source ours;
  std::vector<uint8_t> buffer;
  ibv_wc completion = {};
};

// DSCP 26 with CE. The undefined half looks like the start of an IPv6 header.
Arrival OverIpv4() {
  std::vector<uint8_t> grh = {0x45, 0x6b, 0,  0, 0, 0, 0x40, 0, 64, 17,
                              0,    0,    10, 0, 0, 2, 10,   0, 0,  1};
  grh.insert(grh.begin(), 20, 0x60);
  return {Network::kRoceV2Ipv4, "::ffff:10.0.0.1", grh};
}

Arrival WithGrh(Network network, const char* from, const char* to) {
  std::vector<uint8_t> grh = {0x66, 0xbf, 0xff, 0xff, 0, 0, 17, 64};
  for (const char* text : {from, to}) std::ranges::copy(HostOf(text), std::back_inserter(grh));
  return {network, to, grh};
}

TEST(IbverbsFraming, ReadsTheSenderAndItsClassFromAnIpv4Header) {
  Arrival arrival = OverIpv4();
  const Datagram datagram = arrival.Read().value();
  EXPECT_EQ(DescribeAddress(datagram.route.peer), "10.0.0.2 QP 1193046");
  EXPECT_EQ(datagram.route.traffic_class, 26 << 2 | kEcnCongested);
  EXPECT_EQ(datagram.route.entropy, 19);
  EXPECT_EQ(static_cast<void*>(datagram.bytes.data()), &arrival.buffer[kGrhBytes]);
  EXPECT_EQ(datagram.bytes.size(), 64);
  EXPECT_EQ(ImmediateOf(0x123456), arrival.completion.imm_data);
}

TEST(IbverbsFraming, ReadsThemFromAnIpv6HeaderOrAGrh) {
  for (auto [arrival, sender] :
       {std::pair(WithGrh(Network::kRoceV2Ipv6, "fd00::2", "fd00::1"), "fd00::2"),
        std::pair(WithGrh(Network::kRoceV1, "::ffff:10.0.0.2", "::ffff:10.0.0.1"), "10.0.0.2"),
        std::pair(WithGrh(Network::kInfiniBand, "fe80::2", "fe80::1"), "LID 4")}) {
    const Route route = arrival.Read().value().route;
    EXPECT_EQ(DescribeAddress(route.peer.host), sender);
    EXPECT_EQ(route.traffic_class, 26 << 2 | kEcnCongested);
  }
}

TEST(IbverbsFraming, DropsWhatIsNotOurs) {
  const std::vector<std::function<void(Arrival&)>> flaws = {
      [](Arrival& a) { a.completion.wc_flags = IBV_WC_GRH; },
      [](Arrival& a) { a.completion.wc_flags = IBV_WC_WITH_IMM; },
      [](Arrival& a) { a.completion.imm_data = htonl(0x02123456); },
      [](Arrival& a) { a.completion.imm_data = ImmediateOf(1); },
      [](Arrival& a) { a.completion.imm_data = ImmediateOf(0xffffff); },
      [](Arrival& a) { a.completion.byte_len = kGrhBytes - 1; },
      [](Arrival& a) { a.completion.byte_len = a.buffer.size() + 1; },
      [](Arrival& a) { a.buffer[20] = 0x46; },
      [](Arrival& a) { a.buffer[32] = 224; },
      [](Arrival& a) { a.buffer[39] = 9; },
      [](Arrival& a) { a.ours = {Network::kRoceV2Ipv6, HostOf("fd00::1")}; },
      [](Arrival& a) { a = WithGrh(Network::kRoceV2Ipv6, "ff02::1", "fd00::1"); },
      [](Arrival& a) { a = WithGrh(Network::kRoceV2Ipv6, "::", "fd00::1"); }};
  for (size_t i = 0; i < flaws.size(); ++i) {
    Arrival arrival = OverIpv4();
    flaws[i](arrival);
    EXPECT_FALSE(arrival.Read().has_value()) << i;
  }
}

TEST(IbverbsFraming, AddressesInfiniBandByLidWithinOurSubnet) {
  const Source ours = {Network::kInfiniBand, HostOf("fec0:0:0:7::1"), 0, 2};
  const Endpoint peer = {WithLid(HostOf("fec0:0:0:7:a:b:c:d"), 0x123), 77};
  const ibv_ah_attr vector = AddressVector(ours, {.peer = peer, .traffic_class = 8});
  EXPECT_EQ(vector.dlid, 0x123);
  EXPECT_THAT(vector.grh.dgid.raw, ::testing::ElementsAreArray(HostOf("fec0:0:0:7:a:b:c:d")));
  EXPECT_EQ(vector.port_num, 2);
  EXPECT_EQ(vector.grh.traffic_class, 8);
  EXPECT_TRUE(IsListener(Network::kInfiniBand, peer));
  EXPECT_FALSE(IsListener(Network::kRoceV2Ipv6, peer));
}

TEST(IbverbsPort, MultipliesLanesByTheirRate) {
  EXPECT_EQ(LinkMbps(Network::kInfiniBand, 2, 32), 100'000);
  EXPECT_EQ(LinkMbps(Network::kInfiniBand, 16, 128), 200'000);
  EXPECT_EQ(LinkMbps(Network::kInfiniBand, 0, 32), 0);
  EXPECT_EQ(LinkMbps(Network::kInfiniBand, 32, 32), 0);
}

TEST(IbverbsPort, TakesTheLineCodeOffInfiniBandAlone) {
  EXPECT_EQ(LinkMbps(Network::kInfiniBand, 2, 4), 32'000);
  EXPECT_EQ(LinkMbps(Network::kRoceV2Ipv4, 2, 4), 40'000);
  EXPECT_EQ(LinkMbps(Network::kRoceV1, 1, 4), 10'000);
}

}  // namespace
}  // namespace metaroce::ibverbs
