#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "base/crypto/psp_packet.h"
#include "providers/wrappers/psp/replay_window.h"
#include "tests/support/psp_network.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Arrival = PspNetwork::Arrival;
using Packet = PspNetwork::Packet;

class Psp : public testing::Test {
 protected:
  Psp() {
    net_.Start(0);
    net_.Start(1);
  }
  void TearDown() override {
    EXPECT_EQ(net_.repeated_nonces, 0);
    EXPECT_EQ(net_.damaged, 0);
  }

  // Whether a message gets there at once, and nothing else does.
  bool Carries(size_t from, size_t to, uint8_t plane = 0) {
    net_.arrivals.clear();
    net_.Send(from, to, ++message_, plane);
    net_.DeliverAll();
    return std::exchange(net_.arrivals, {}) == std::vector<Arrival>{{message_, from, to}};
  }
  // How many are lost, at one a millisecond, before one gets there.
  int LossesUntilCarried(size_t from, size_t to) {
    int lost = 0;
    for (; lost < 20'000 && !Carries(from, to); ++lost) net_.Pass(1ms);
    return lost;
  }
  // The packet of a message, which is not delivered.
  Packet Intercept(size_t from, size_t to, uint8_t plane = 0) {
    net_.Send(from, to, ++message_, plane);
    EXPECT_EQ(net_.in_flight.size(), 1);
    return std::exchange(net_.in_flight, {}).at(0);
  }

  PspNetwork net_;
  uint64_t message_ = 0;
};

TEST_F(Psp, OneRoundTripSetsUpBothDirections) {
  ASSERT_TRUE(Carries(0, 1));
  ASSERT_TRUE(Carries(1, 0));
  std::vector<PspContent> contents;
  for (Packet packet : net_.recorded) {
    const PspHeader header = PspHeader::Read(packet.bytes).value_or(PspHeader());
    contents.push_back(header.content);
    // Nothing but the key file is needed to read it.
    EXPECT_NE(crypto::OpenPspWithAny(KeysNamed("a"), header.spi, packet.bytes), nullptr);
  }
  EXPECT_THAT(contents, ElementsAre(PspContent::kHandshake, PspContent::kHandshake,
                                    PspContent::kPdu, PspContent::kPdu));
  EXPECT_FALSE(net_.provider(0).info().has_mcrc);
}

TEST_F(Psp, BothEndsMayBeginAtOnceOnEveryPlane) {
  for (uint8_t plane = 0; plane < PspNetwork::kPlanes; ++plane) {
    net_.Send(0, 1, 100 + plane, plane);
    net_.Send(1, 0, 200 + plane, plane);
  }
  net_.DeliverAll();
  EXPECT_EQ(net_.arrivals.size(), 4);
  for (int i = 0; i < 20'000; ++i) ASSERT_TRUE(Carries(i % 2, 1 - i % 2, i / 2 % 2)) << i;
}

TEST_F(Psp, AsksAgainUntilAHeldPacketCanGoAndThenStops) {
  net_.Send(0, 1, 7);
  for (int lost = 0; lost < 3; ++lost) {
    ASSERT_EQ(std::exchange(net_.in_flight, {}).size(), 1);
    net_.Pass(20ms);
  }
  net_.DeliverAll();
  EXPECT_THAT(net_.arrivals, ElementsAre(Arrival{7, 0, 1}));

  net_.Send(0, 9, 8);
  net_.Pass(2s);
  EXPECT_EQ(net_.provider(0).deadline(), kNever);
  EXPECT_EQ(net_.CountersOf(0).send_drops, 1);
}

TEST_F(Psp, AnAlteredPacketHasNoEffect) {
  net_.Send(0, 1, 1);
  // The request, the grant and the message.
  for (int step = 0; step < 3; ++step) {
    const Packet genuine = std::exchange(net_.in_flight, {}).at(0);
    for (size_t i = 0; i < genuine.bytes.size(); ++i) {
      Packet altered = genuine;
      altered.bytes[i] ^= std::byte{1} << i % 8;
      net_.Deliver(altered);
      altered.bytes.assign(genuine.bytes.begin(),
                           genuine.bytes.begin() + static_cast<ptrdiff_t>(i));
      net_.Deliver(altered);
    }
    EXPECT_THAT(net_.in_flight, IsEmpty());
    EXPECT_THAT(net_.arrivals, IsEmpty());
    net_.Deliver(genuine);
  }
  EXPECT_THAT(net_.arrivals, ElementsAre(Arrival{1, 0, 1}));
  const Counters counters = net_.CountersOf(1);
  EXPECT_EQ(counters.psp_auth_failures + counters.psp_clear_packets +
                counters.psp_unknown_association + counters.psp_replays,
            2 * (net_.recorded[0].bytes.size() + net_.recorded[2].bytes.size()));
}

TEST_F(Psp, AReplayIsNeitherPassedOnNorAnswered) {
  ASSERT_TRUE(Carries(0, 1) && Carries(1, 0) && Carries(0, 1, 1));
  for (const Packet& packet : std::vector(net_.recorded)) net_.Deliver(packet);
  EXPECT_THAT(net_.arrivals, IsEmpty());
  EXPECT_THAT(net_.in_flight, IsEmpty());
  EXPECT_EQ(net_.CountersOf(1).psp_replays, 4);
  EXPECT_TRUE(Carries(0, 1) && Carries(1, 0));
}

TEST_F(Psp, ARecordingIsOfNoUseAtAnotherHostOrALaterProcess) {
  ASSERT_TRUE(Carries(0, 1) && Carries(1, 0));
  const std::vector<Packet> recording = net_.recorded;
  for (const size_t host : {0, 1, 2}) net_.Start(host);
  ASSERT_TRUE(Carries(0, 1));
  for (const size_t host : {0, 1, 2}) {
    for (Packet packet : recording) {
      packet.to = host;
      net_.Deliver(packet);
      net_.DeliverAll();
    }
    EXPECT_EQ(net_.CountersOf(host).psp_unknown_association, 2);
  }
  EXPECT_THAT(net_.arrivals, IsEmpty());
  EXPECT_TRUE(Carries(0, 1) && Carries(1, 0));
}

TEST_F(Psp, ARecordedRequestOfAnEndedProcessDoesNotTakeItsPortBack) {
  ASSERT_TRUE(Carries(1, 0));
  Packet to_another = Intercept(1, 2);
  net_.Pass(2s);
  net_.in_flight.clear();
  net_.Start(1);
  ASSERT_TRUE(Carries(1, 0));
  to_another.to = 0;
  net_.Deliver(to_another);
  net_.DeliverAll();
  EXPECT_TRUE(Carries(0, 1));
}

TEST_F(Psp, ACopyOfARequestAtAnotherHostDrawsNoTrafficThere) {
  net_.Start(2);
  net_.Send(0, 1, 1);
  net_.in_flight.push_back(net_.in_flight.front());
  net_.in_flight.front().to = 2;
  net_.DeliverAll();
  EXPECT_THAT(net_.arrivals, ElementsAre(Arrival{1, 0, 1}));
  EXPECT_TRUE(Carries(1, 0) && Carries(2, 0));
}

TEST_F(Psp, AForgedSourceAddressIsNotBelieved) {
  ASSERT_TRUE(Carries(0, 1));
  Packet packet = Intercept(0, 1);
  packet.from = 5;
  net_.Deliver(packet);
  EXPECT_THAT(net_.arrivals, ElementsAre(Arrival{message_, 0, 1}));
}

// The transport's FSNs may have wrapped meanwhile, though that plane has been idle.
TEST_F(Psp, APacketThatWasKeptBackIsRefusedOnceOvertakenOnAnyPlane) {
  ASSERT_TRUE(Carries(0, 1, 0) && Carries(0, 1, 1));
  const Packet early = Intercept(0, 1, 1);
  for (uint64_t i = 0; i < psp::ReplayWindow::kSize / 2; ++i) ASSERT_TRUE(Carries(0, 1));
  const Packet later = Intercept(0, 1, 1);
  for (uint64_t i = 0; i < psp::ReplayWindow::kSize / 2; ++i) ASSERT_TRUE(Carries(0, 1));
  net_.Deliver(early);
  EXPECT_THAT(net_.arrivals, IsEmpty());
  net_.Deliver(later);
  EXPECT_EQ(net_.arrivals.size(), 1);
}

TEST_F(Psp, SoIsOneUnderAnEarlierAssociation) {
  ASSERT_TRUE(Carries(0, 1));
  const Packet early = Intercept(0, 1);
  net_.Pass(90s);
  for (int i = 0; i < 10'000; ++i) ASSERT_TRUE(Carries(0, 1));
  ASSERT_EQ(net_.CountersOf(0).psp_associations, 2);
  net_.Deliver(early);
  EXPECT_THAT(net_.arrivals, IsEmpty());

  const Packet last = Intercept(0, 1);
  net_.Pass(90s);
  ASSERT_TRUE(Carries(0, 1));
  net_.Pass(3s);
  net_.Deliver(last);
  EXPECT_THAT(net_.arrivals, IsEmpty());
}

TEST_F(Psp, SoIsOneThatWaitedForItsPlanesHandshake) {
  net_.Send(0, 1, 1, 1);
  const Packet request = std::exchange(net_.in_flight, {}).at(0);
  for (int i = 0; i < 10'000; ++i) ASSERT_TRUE(Carries(0, 1));
  net_.Deliver(request);
  net_.DeliverAll();
  EXPECT_THAT(net_.arrivals, IsEmpty());
  EXPECT_TRUE(Carries(0, 1, 1));
}

TEST_F(Psp, FindsAPeerThatHasRestartedWithinMilliseconds) {
  ASSERT_TRUE(Carries(0, 1) && Carries(1, 0));
  net_.Start(1);
  EXPECT_LE(LossesUntilCarried(0, 1), 10);
  net_.Start(0);
  EXPECT_TRUE(Carries(0, 1) && Carries(1, 0));
}

TEST_F(Psp, FindsItWithTheFirstPacketAfterASilence) {
  ASSERT_TRUE(Carries(0, 1) && Carries(1, 0));
  net_.Start(1);
  net_.Pass(5s);
  Carries(0, 1);
  EXPECT_TRUE(Carries(0, 1));
}

TEST_F(Psp, LosesNothingAfterASilenceOfAnyLength) {
  for (const Duration silence : {0s, 5s, 55s, 65s, 175s, 185s, 3600s}) {
    for (const size_t first : {0, 1}) {
      net_.Pass(silence);
      EXPECT_TRUE(Carries(first, 1 - first) && Carries(1 - first, first)) << silence.count();
    }
  }
}

TEST_F(Psp, RecoversFromALongOutageInOneDirection) {
  ASSERT_TRUE(Carries(0, 1));
  for (int second = 0; second < 300; ++second) {
    net_.Pass(1s);
    net_.Send(0, 1, 0);
    net_.Send(1, 0, 0);
    for (const Packet& packet : std::exchange(net_.in_flight, {})) {
      if (packet.from == 1) net_.Deliver(packet);
    }
  }
  net_.Pass(2s);
  EXPECT_LE(LossesUntilCarried(0, 1), 300);
  EXPECT_LE(LossesUntilCarried(1, 0), 300);
}

TEST_F(Psp, ReplacesAnAssociationBeforeItsNoncesRunOut) {
  net_.Start(0, "a", 100);
  net_.Start(1, "a", 100);
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(Carries(0, 1) && (i % 3 != 0 || Carries(1, 0))) << i;
    net_.Pass(1ms);
  }
  EXPECT_GE(net_.CountersOf(0).psp_associations, 20);
}

TEST_F(Psp, SendsNothingOnceTheyHave) {
  net_.Start(0, "a", 100);
  ASSERT_TRUE(Carries(0, 1));
  for (int i = 0; i < 200; ++i) net_.Send(0, 1, i);
  EXPECT_EQ(net_.in_flight.size(), 99);
  net_.Pass(10ms);
  net_.DeliverAll();
  EXPECT_EQ(net_.arrivals.size(), 99 + 100);
}

TEST_F(Psp, HostsWithAKeyInCommonMeetAtEachStepOfAChange) {
  const std::vector<std::string> files = {"a", "ba", "b", "cb", "ab"};
  for (const std::string& ours : files) {
    for (const std::string& theirs : files) {
      net_.Start(0, ours);
      net_.Start(1, theirs);
      const bool common = ours.find_first_of(theirs) != std::string::npos;
      EXPECT_EQ(Carries(0, 1), common) << ours << " " << theirs;
      EXPECT_EQ(Carries(1, 0), common) << ours << " " << theirs;
    }
  }
}

TEST_F(Psp, HostsThatHaveBothKeysUseTheNewOneThoughItsRequestIsLost) {
  net_.Start(0, "ba");
  net_.Start(1, "ba");
  net_.Send(0, 1, 0);
  net_.in_flight.pop_front();
  net_.DeliverAll();
  net_.Pass(10ms);
  net_.DeliverAll();
  ASSERT_TRUE(Carries(0, 1));
  Packet packet = Intercept(1, 0);
  const uint32_t spi = PspHeader::Read(packet.bytes).value_or(PspHeader()).spi;
  EXPECT_NE(crypto::OpenPspWithAny(KeysNamed("b"), spi, packet.bytes), nullptr);
}

TEST_F(Psp, AHostThatHasOnlyTheOldKeyDoesNotDoubtThoseWithBoth) {
  for (int process = 0; process < 20; ++process) {
    net_.Start(0, "ba");
    ASSERT_TRUE(Carries(0, 1));
  }
  Endpoint unmet = PspNetwork::EndpointOf(0, 0);
  ++unmet.port;
  EXPECT_FALSE(net_.provider(1).MayLackKey(0, unmet));
}

TEST_F(Psp, AnotherKeyGetsNoAnswerAndIsNamedAsTheCause) {
  net_.Start(1, "b");
  EXPECT_FALSE(Carries(0, 1));
  EXPECT_EQ(net_.recorded.size(), 1);
  EXPECT_EQ(net_.CountersOf(1).psp_auth_failures, 1);
  const auto cause = [&] {
    return net_.provider(1).ExplainSilence(0, PspNetwork::EndpointOf(0, 0));
  };
  EXPECT_EQ(cause(), "") << "one packet may have been damaged";
  for (int i = 0; i < 100; ++i) {
    net_.Pass(10ms);
    net_.DeliverAll();
  }
  EXPECT_THAT(cause(), HasSubstr("psp_key_file"));
}

}  // namespace
}  // namespace metaroce::test
