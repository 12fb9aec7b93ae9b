#include <net/if.h>

#include <array>
#include <cerrno>
#include <string>

#include "base/net/host_name.h"
#include "base/net/interfaces.h"
#include "base/net/ip_address.h"
#include "base/net/tcp.h"
#include "gtest/gtest.h"

namespace metaroce {
namespace {

IpAddress Ip(const char* text) { return ParseIpAddress(text).value(); }

TEST(HostName, IsKnownByItsFirstLabel) {
  EXPECT_EQ(ClassifyName("Node7.example.org", "node7"), NameOf::kHost);
  EXPECT_EQ(ClassifyName("node7-ib0", "node7.example.org"), NameOf::kInterface);
  EXPECT_EQ(ClassifyName("node70", "node7"), NameOf::kOther);
  EXPECT_EQ(ClassifyName("localhost", "localhost"), NameOf::kOther);
  EXPECT_EQ(ClassifyName("127.0.0.1", "127"), NameOf::kOther);
  EXPECT_EQ(ClassifyName("", ""), NameOf::kOther);
}

TEST(IpAddress, HasOneFormForIpv4) {
  EXPECT_EQ(Ip("127.0.0.1"), kLoopbackIpv4);
  EXPECT_EQ(FormatIpAddress(Ip("::ffff:10.0.0.2")), "10.0.0.2");
  EXPECT_EQ(FormatIpEndpoint({Ip("10.0.0.2"), 7}), "10.0.0.2:7");
  EXPECT_EQ(FormatIpEndpoint({Ip("fd00::2"), 7}), "[fd00::2]:7");
}

TEST(IpAddress, RefusesOtherText) {
  EXPECT_FALSE(ParseIpAddress("10.0.1"));
  EXPECT_FALSE(ParseIpAddress(""));
  EXPECT_FALSE(ParseIpAddress(std::string("10.0.0.1") + '\0' + "x"));
}

TEST(IpAddress, OnlyOneThatNamesASingleHostIsUnicast) {
  for (const char* text : {"10.0.0.255", "0.0.0.1", "255.255.255.254", "fd00::2"}) {
    EXPECT_TRUE(IsUnicast(ParseIpAddress(text).value())) << text;
  }
  for (const char* text : {"0.0.0.0", "255.255.255.255", "224.0.0.1", "::", "ff02::1"}) {
    EXPECT_FALSE(IsUnicast(ParseIpAddress(text).value())) << text;
  }
}

TEST(IpAddress, CountsTheCommonPrefixOutOf128Bits) {
  EXPECT_EQ(CommonPrefixBits(Ip("10.8.0.1"), Ip("10.15.0.1")), 96U + 13);
  EXPECT_EQ(CommonPrefixBits(Ip("fd00::"), Ip("::1")), 0U);
  EXPECT_EQ(CommonPrefixBits(Ip("fd00::2"), Ip("fd00::2")), 128U);
}

TEST(SocketAddress, KeepsTheInterfaceOfALinkLocalHost) {
  RawAddress raw;
  ToRawAddress({Ip("fe80::2"), 7}, if_nametoindex("lo"), raw);
  EXPECT_EQ(SocketAddress::From(&raw.any).value().ToString(), "[fe80::2%lo]:7");
  raw.any.sa_family = AF_UNIX;
  EXPECT_FALSE(SocketAddress::From(&raw.any));
}

TEST(Interfaces, LoopbackOwnsItsWholeSubnet) {
  EXPECT_TRUE(FindInterface(Ip("127.0.0.9")).value().loopback);
  EXPECT_FALSE(FindInterface(kAnyIpv4));
}

TEST(Interfaces, ARouteChoosesTheSourceHostAndKeepsItsPort) {
  SocketAddress source = {kAnyIpv4, 7};
  ASSERT_EQ(LookUpRoute({kLoopbackIpv4}, source), 0);
  EXPECT_EQ(source, (SocketAddress{kLoopbackIpv4, 7}));
}

TEST(ReceiveUpTo, KeepsAPartAndReadsNoFurtherThanAsked) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  std::string buffer;
  ASSERT_EQ(write(writer.get(), "ab", 2), 2);
  EXPECT_EQ(ReceiveUpTo(reader, 3, buffer), EAGAIN);
  ASSERT_EQ(write(writer.get(), "cd", 2), 2);
  EXPECT_EQ(ReceiveUpTo(reader, 3, buffer), 0);
  EXPECT_EQ(buffer, "abc");
  writer = UniqueFd();
  EXPECT_EQ(ReceiveUpTo(reader, 5, buffer), kEndOfStream);
}

}  // namespace
}  // namespace metaroce
