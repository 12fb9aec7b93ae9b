#include "providers/dpdk/frames.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/random.h"
#include "providers/dpdk/neighbours.h"
#include "providers/dpdk/plane_name.h"
#include "tests/providers/traffic.h"
#include "tests/support/hex.h"

namespace metaroce::dpdk {
namespace {

using test::Hex;
using testing::Bytes;

constexpr MacAddress kMacA = {2, 0, 0, 0, 0, 0xa};
constexpr MacAddress kMacB = {2, 0, 0, 0, 0, 0xb};
constexpr uint8_t kClass = 26 << 2 | kEcnCapable;

// From a to b. The checksums were worked out apart from the code under test.
constexpr const char* kIpv4Frame =
    "02000000000b 02000000000a 0800  45 6a 0021 0000 4000 40 11 2660 0a000001 0a000002"
    "c005 0ace 000d 0000  0102030405";
constexpr const char* kIpv6Frame =
    "02000000000b 02000000000a 86dd  66a00000 000d 11 40"
    "fd000000000000000000000000000001 fd000000000000000000000000000002"
    "c005 0ace 000d 31f6  0102030405";
constexpr const char* kDirectFrame = "02000000000b 02000000000a 88b6  0102030405";
constexpr const char* kEsunFrame = "02000000000b 02000000000a fc0e  ae 0005 f0  0102030405";
constexpr const char* kArpQuestion =
    "ffffffffffff 02000000000a 0806  0001 0800 06 04 0001 02000000000a 0a000001"
    "000000000000 0a000002  000000000000000000000000000000000000";
constexpr const char* kArpAnswer =
    "02000000000a 02000000000b 0806  0001 0800 06 04 0002 02000000000b 0a000002"
    "02000000000a 0a000001  000000000000000000000000000000000000";
constexpr const char* kIpv6Question =
    "3333ff000002 02000000000a 86dd  60000000 0020 3a ff"
    "fd000000000000000000000000000001 ff0200000000000000000001ff000002"
    "87 00 7d8e 00000000 fd000000000000000000000000000002  01 01 02000000000a";
constexpr const char* kIpv6Answer =
    "02000000000a 02000000000b 86dd  60000000 0020 3a ff"
    "fd000000000000000000000000000002 fd000000000000000000000000000001"
    "88 00 1c91 60000000 fd000000000000000000000000000002  02 01 02000000000b";

Bytes Patched(Bytes frame, size_t offset, const std::string& text) {
  const Bytes patch = Hex(text);
  std::copy(patch.begin(), patch.end(), frame.begin() + static_cast<ptrdiff_t>(offset));
  return frame;
}

// Makes the checksum at `field` right again for the bytes from `first` to `last`.
Bytes Sealed(Bytes frame, size_t field, size_t first, size_t last, uint32_t start = 0) {
  frame[field] = frame[field + 1] = std::byte{0};
  HeaderWriter(&frame[field]).Put<uint16_t>(~OnesSum({&frame[first], last - first}, start));
  return frame;
}

IpAddress Ip(const char* text) { return ParseIpAddress(text).value_or(IpAddress{}); }

struct Ends {
  Framer a;
  Framer b;

  Bytes Wrap(Checksums checksums = Checksums::kSoftware,
             const Bytes& pdu = Hex("0102030405")) const {
    Bytes frame(a.header_bytes());
    frame.insert(frame.end(), pdu.begin(), pdu.end());
    a.Wrap(std::span(frame).last(pdu.size()), {b.self(), 5, 0, kClass}, kMacB, checksums);
    return frame;
  }
  bool Takes(Bytes frame) const { return b.Unwrap(frame).has_value(); }
  Route RouteOf(Bytes frame) const {
    const Datagram datagram = b.Unwrap(frame).value_or(Datagram{});
    EXPECT_EQ(Bytes(datagram.bytes.begin(), datagram.bytes.end()), Hex("0102030405"));
    return datagram.route;
  }
};

Ends OverIp(const char* a, const char* b) {
  return {{Encapsulation::kUdp, kMacA, {Ip(a), 2766}}, {Encapsulation::kUdp, kMacB, {Ip(b), 2766}}};
}
Ends OverIpv4() { return OverIp("10.0.0.1", "10.0.0.2"); }
Ends OverIpv6() { return OverIp("fd00::1", "fd00::2"); }
Ends WithoutIp(Encapsulation kind) {
  return {{kind, kMacA, ToEndpoint(kMacA, kind)}, {kind, kMacB, ToEndpoint(kMacB, kind)}};
}

TEST(DpdkFrames, UdpOverIpv4) {
  const Ends ends = OverIpv4();
  EXPECT_EQ(ends.Wrap(), Hex(kIpv4Frame));
  EXPECT_EQ(ends.Wrap(Checksums::kOffloaded),
            Patched(Patched(Hex(kIpv4Frame), 24, "0000"), 40, "1421"));
  const Route from = {{Ip("10.0.0.1"), 0xc005}, 0xc005, 0, kClass};
  EXPECT_EQ(ends.RouteOf(Hex(kIpv4Frame)), from);
  EXPECT_EQ(ends.RouteOf(Hex(std::string(kIpv4Frame) + "00000000")), from) << "padding";
  EXPECT_EQ(ends.RouteOf(Patched(Hex(kIpv4Frame), 40, "1421")), from) << "a partial checksum";

  Bytes with_options = Patched(Hex(kIpv4Frame), 14, "46 6a 0025");
  with_options.insert(with_options.begin() + 34, 4, std::byte{1});
  EXPECT_EQ(ends.RouteOf(Sealed(with_options, 24, 14, 38)), from);
}

TEST(DpdkFrames, APortIsClosedOnlyIfItsOwnHostSaysSoOfOurDatagram) {
  struct Case {
    Ends ends;
    const char* headers;
    size_t source_end;
  };
  for (const auto& [ends, headers, source_end] :
       {Case{OverIpv4(),
             "02000000000a 02000000000b 0800  45 c0 003d 0000 0000 40 01 65fe 0a000002 0a000001"
             "03 03 0000 00000000",
             30},
        Case{OverIpv6(),
             "02000000000a 02000000000b 86dd  60000000 003d 3a 40"
             "fd000000000000000000000000000002 fd000000000000000000000000000001"
             "01 04 0000 00000000",
             38}}) {
    Bytes frame = Hex(headers);
    const size_t code = frame.size() - 7;
    const Bytes ours = ends.Wrap();
    frame.insert(frame.end(), ours.begin() + kEthernetHeaderBytes, ours.end() - 5);
    EXPECT_EQ(ends.a.ReadClosedPort(frame), ends.b.self());
    EXPECT_FALSE(ends.b.ReadClosedPort(frame));
    EXPECT_FALSE(ends.a.ReadClosedPort(Patched(frame, code, "01"))) << "another error";
    EXPECT_FALSE(ends.a.ReadClosedPort(Patched(frame, source_end - 1, "09"))) << "a router's";
    while (!frame.empty()) {
      frame.pop_back();
      EXPECT_FALSE(ends.a.ReadClosedPort(Bytes(frame)));
    }
  }
}

TEST(DpdkFrames, UdpOverIpv6) {
  const Ends ends = OverIpv6();
  EXPECT_EQ(ends.Wrap(), Hex(kIpv6Frame));
  EXPECT_EQ(ends.Wrap(Checksums::kOffloaded), Patched(Hex(kIpv6Frame), 60, "fa22"));
  const Route from = {{Ip("fd00::1"), 0xc005}, 0xc005, 0, kClass};
  EXPECT_EQ(ends.RouteOf(Hex(kIpv6Frame)), from);
  EXPECT_EQ(ends.RouteOf(Patched(Hex(kIpv6Frame), 60, "0000")), from);
}

TEST(DpdkFrames, AnIpv6ChecksumIsNeverZero) {
  const Bytes blank = OverIpv6().Wrap(Checksums::kSoftware, Hex("0000"));
  const Bytes frame = OverIpv6().Wrap(Checksums::kSoftware, {blank[60], blank[61]});
  EXPECT_EQ((Bytes{frame[60], frame[61]}), Hex("ffff"));
}

TEST(DpdkFrames, DirectEthernet) {
  const Ends ends = WithoutIp(Encapsulation::kEthernet);
  EXPECT_EQ(ends.Wrap(), Hex(kDirectFrame));
  EXPECT_EQ(ends.RouteOf(Hex(kDirectFrame)), (Route{{Ip("fe80::ff:fe00:a"), 0x88b6}}));
  EXPECT_EQ(ends.a.min_pdu(), 46);
  EXPECT_FALSE(ends.Takes(Hex(kEsunFrame)));
}

TEST(DpdkFrames, Esun) {
  const Ends ends = WithoutIp(Encapsulation::kEsun);
  EXPECT_EQ(ends.Wrap(), Hex(kEsunFrame));
  EXPECT_EQ(ends.RouteOf(Hex(kEsunFrame)), (Route{ends.a.self(), 5, 0, 24 << 2 | kEcnCapable}));
  EXPECT_EQ(ends.RouteOf(Patched(Hex(kEsunFrame), 14, "83")),
            (Route{ends.a.self(), 0, 0, kEcnCongested}));
  EXPECT_EQ(ends.a.min_pdu(), 42);
  EXPECT_FALSE(ends.Takes(Patched(Hex(kEsunFrame), 14, "6e"))) << "another revision";
}

using Patches = std::initializer_list<std::pair<size_t, const char*>>;

TEST(DpdkFrames, RefusesWhatIsMalformedOrForAnother) {
  for (const auto& [offset, text] : Patches{{5, "0c"},
                                            {6, "03"},
                                            {12, "8100"},
                                            {14, "55"},
                                            {14, "44"},
                                            {14, "4f"},
                                            {16, "0022"},
                                            {16, "0013"},
                                            {16, "001b"},
                                            {20, "2000"},
                                            {20, "0001"},
                                            {23, "06"},
                                            {26, "e0"},
                                            {33, "03"},
                                            {36, "0acf"},
                                            {38, "0007"},
                                            {38, "000e"}}) {
    EXPECT_FALSE(OverIpv4().Takes(Sealed(Patched(Hex(kIpv4Frame), offset, text), 24, 14, 34)))
        << offset << ": " << text;
  }
  EXPECT_FALSE(OverIpv4().Takes(Patched(Hex(kIpv4Frame), 22, "3f"))) << "a wrong checksum";
  for (const auto& [offset, text] : Patches{{14, "46"},
                                            {18, "000e"},
                                            {18, "0007"},
                                            {20, "2c"},
                                            {22, "ff"},
                                            {53, "03"},
                                            {22, "00000000000000000000ffff0a000001"},
                                            {56, "0acf"},
                                            {58, "000e"}}) {
    EXPECT_FALSE(OverIpv6().Takes(Patched(Hex(kIpv6Frame), offset, text)))
        << offset << ": " << text;
  }
}

TEST(DpdkFrames, StaysInsideAnyCutOrDamagedFrame) {
  Random random(1);
  const Ends all[] = {OverIpv4(), OverIpv6(), WithoutIp(Encapsulation::kEsun)};
  for (const char* text : {kIpv4Frame, kIpv6Frame, kEsunFrame, kArpQuestion, kIpv6Question}) {
    const Bytes whole = Hex(text);
    for (int round = 0; round < 20000; ++round) {
      const size_t size = round % 2 == 0 ? whole.size() : 1 + random.Below(whole.size());
      Bytes frame(whole.data(), whole.data() + size);
      frame[random.Below(size)] = static_cast<std::byte>(random.Next());
      if (ReadResolution(frame)) {
        ASSERT_GE(size, 42);
      }
      for (const Ends& ends : all) {
        const std::optional<Datagram> datagram = ends.b.Unwrap(frame);
        if (!datagram) continue;
        ASSERT_GE(datagram->bytes.data(), frame.data() + ends.b.header_bytes());
        ASSERT_LE(datagram->bytes.data() + datagram->bytes.size(), frame.data() + size);
      }
    }
  }
}

void ExpectDialogue(const Station& a, const Station& b, const Bytes& request, const Bytes& answer) {
  Bytes frame(86);
  frame.resize(WriteRequest(a, b.ip, frame.data()));
  EXPECT_EQ(frame, request);
  frame.resize(WriteReply(b, a, frame.data()));
  EXPECT_EQ(frame, answer);
  EXPECT_EQ(ReadResolution(request), (Resolution{true, a, b.ip}));
  EXPECT_EQ(ReadResolution(answer), (Resolution{false, b, a.ip}));
}

TEST(DpdkResolution, Arp) {
  ExpectDialogue({kMacA, Ip("10.0.0.1")}, {kMacB, Ip("10.0.0.2")}, Hex(kArpQuestion),
                 Hex(kArpAnswer));
  for (const auto& [offset, text] :
       Patches{{15, "06"}, {16, "86dd"}, {18, "08"}, {21, "03"}, {22, "01"}}) {
    EXPECT_FALSE(ReadResolution(Patched(Hex(kArpAnswer), offset, text))) << offset;
  }
}

TEST(DpdkResolution, NeighbourDiscovery) {
  ExpectDialogue({kMacA, Ip("fd00::1")}, {kMacB, Ip("fd00::2")}, Hex(kIpv6Question),
                 Hex(kIpv6Answer));
  const auto reads = [](size_t offset, const char* text) {
    const Bytes frame = Patched(Hex(kIpv6Answer), offset, text);
    return ReadResolution(Sealed(frame, 56, 22, 86, IPPROTO_ICMPV6 + 32)).has_value();
  };
  EXPECT_TRUE(reads(78, "0e")) << "an unknown option";
  for (const auto& [offset, text] : Patches{
           {19, "21"}, {21, "fe"}, {54, "86"}, {55, "01"}, {79, "00"}, {79, "02"}, {80, "01"}}) {
    EXPECT_FALSE(reads(offset, text)) << offset << ": " << text;
  }
  EXPECT_FALSE(ReadResolution(Patched(Hex(kIpv6Answer), 85, "0c"))) << "a wrong checksum";
}

TEST(DpdkNeighbours, AsksAtIntervalsAndKeepsUsingAnOldAnswer) {
  Neighbours table;
  const IpAddress ip = Ip("10.0.0.2");
  Time now = {};
  EXPECT_TRUE(table.Find(now, ip).ask);
  EXPECT_FALSE(table.Find(now, ip).ask);
  now += Neighbours::kAskInterval;
  EXPECT_TRUE(table.Find(now, ip).ask);
  table.Learn(now, {kMacB, ip}, /*to_us=*/false);
  EXPECT_FALSE(table.Find(now + Neighbours::kAskInterval, ip).ask);
  const Neighbours::Found old = table.Find(now + Neighbours::kFreshFor, ip);
  EXPECT_TRUE(old.ask);
  EXPECT_EQ(old.mac, kMacB);
}

TEST(DpdkNeighbours, IsBoundedAndKeepsWhatIsInUse) {
  Neighbours table;
  const Station peer = {kMacB, Ip("10.0.0.2")};
  table.Learn({}, peer, /*to_us=*/false);
  EXPECT_EQ(table.size(), 0);
  table.Learn(Time() + Neighbours::kFreshFor, peer, /*to_us=*/true);
  const auto nth = [](uint32_t n) { return ToIpAddress(in_addr{htonl(0x0b000000 + n)}); };
  for (uint32_t n = 0; n < Neighbours::kCapacity; ++n) table.Learn({}, {kMacA, nth(n)}, true);
  EXPECT_EQ(table.size(), Neighbours::kCapacity / 2);
  for (uint32_t n = 0; n < Neighbours::kCapacity + 10; ++n) table.Find({}, nth(n));
  EXPECT_EQ(table.size(), Neighbours::kCapacity);
  EXPECT_EQ(table.Find({}, peer.ip).mac, kMacB);
}

TEST(DpdkPlaneName, ChoosesTheNextHop) {
  const auto hop = [](const char* name, const char* host) {
    return ParsePlaneName(name, Encapsulation::kUdp).value().NextHop(Ip(host));
  };
  EXPECT_EQ(hop("0000:3b:00.0=10.0.1.2/23@10.0.1.1", "10.0.0.9"), Ip("10.0.0.9"));
  EXPECT_EQ(hop("0000:3b:00.0=10.0.1.2/23@10.0.1.1", "10.0.2.9"), Ip("10.0.1.1"));
  EXPECT_EQ(hop("p=10.0.1.2/32", "10.0.1.3"), std::nullopt);
  EXPECT_EQ(hop("p=fd00::2/128@fe80::1", "fd00::3"), Ip("fe80::1"));
  EXPECT_EQ(hop("p=fd00::2/0", "10.0.1.3"), std::nullopt);
}

TEST(DpdkPlaneName, RefusesWhatIsIncomplete) {
  for (const char* name : {"p", "=10.0.0.1/8", "p=10.0.0.1", "p=10.0.0.1/33", "p=224.0.0.1/8",
                           "p=10.0.0.1/8@", "p=10.0.0.1/8@fd00::1", "p=10.0.0.1/8@10.0.0.1"}) {
    EXPECT_FALSE(ParsePlaneName(name, Encapsulation::kUdp).ok()) << name;
  }
  EXPECT_TRUE(ParsePlaneName("p", Encapsulation::kEsun).ok());
}

}  // namespace
}  // namespace metaroce::dpdk
