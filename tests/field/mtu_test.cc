// Ends that are configured with different MTUs, and paths that carry less than either believes.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

// Several packets at any MTU, and the last one short.
constexpr size_t kOddBytes = 3 * 8192 + 101;

// One message from `a`, whose bytes go either way.
struct Transfer {
  Transfer(SimPair& pair, Operation operation, size_t size = kOddBytes)
      : source((operation == Operation::kRead ? pair.b : pair.a).domain, Pattern(size, 1)),
        target((operation == Operation::kRead ? pair.a : pair.b).domain, size) {
    if (operation == Operation::kRead) {
      EXPECT_OK(pair.a.qp.Read(target.region, source.region.remote()));
    } else if (operation == Operation::kWrite) {
      EXPECT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    } else {
      EXPECT_OK(pair.b.qp.Receive(target.region));
      EXPECT_OK(pair.a.qp.Send(source.region));
    }
  }

  bool whole() const { return target.bytes == source.bytes; }

  size_t WrongBytes() const {
    size_t wrong = 0;
    for (size_t i = 0; i < target.bytes.size(); ++i) {
      if (target.bytes[i] != std::byte{0} && target.bytes[i] != source.bytes[i]) ++wrong;
    }
    return wrong;
  }

  Memory source;
  Memory target;
};

void SetMtu(Host& host, uint32_t mtu) {
  host.qp =
      host.domain.CreateQueuePair(host.cq, {.transport = UnderTest(TransportConfig{.mtu = mtu})})
          .value();
}

// Calls `test` with two ends that are not yet connected, for each pair of MTUs.
template <typename Test>
void ForEachPairOfMtus(Test test) {
  for (uint32_t ours = 256; ours <= 8192; ours *= 2) {
    for (uint32_t theirs = 256; theirs <= 8192; theirs *= 2) {
      SCOPED_TRACE(absl::StrCat("our MTU is ", ours, " and theirs ", theirs));
      SimPair pair({.connect = false});
      SetMtu(pair.a, ours);
      SetMtu(pair.b, theirs);
      test(pair, ours, theirs);
    }
  }
}

void DropLargePackets(SimPair& pair, uint8_t plane) {
  pair.network.SetTap([plane](SimPacket& packet) {
    packet.drop = packet.datagram.route.plane == plane && packet.datagram.bytes.size() > 1472;
  });
}

using Mtu = testing::TestWithParam<Operation>;

INSTANTIATE_TEST_SUITE_P(Field, Mtu,
                         testing::Values(Operation::kWrite, Operation::kSend, Operation::kRead),
                         [](const auto& test) { return std::string(Name(test.param)); });

TEST_P(Mtu, EndsWithDifferentMtusAgreeOnTheSmaller) {
  ForEachPairOfMtus([](SimPair& pair, uint32_t ours, uint32_t theirs) {
    Connect(pair.a.qp, pair.b.qp);
    EXPECT_EQ(pair.a.qp.mtu(), std::min(ours, theirs));
    EXPECT_EQ(pair.b.qp.mtu(), std::min(ours, theirs));
    const Transfer transfer(pair, GetParam());
    ASSERT_TRUE(pair.Finish(1));
    EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
    EXPECT_TRUE(transfer.whole());
  });
}

TEST_P(Mtu, AnAddressWithAFalseMtuFailsWithNoWrongByteAndNamesOurs) {
  ForEachPairOfMtus([](SimPair& pair, uint32_t ours, uint32_t theirs) {
    if (ours == theirs) return;
    Address a = pair.a.qp.address();
    Address b = pair.b.qp.address();
    std::swap(a.mtu, b.mtu);
    ASSERT_OK(pair.a.qp.Connect(b));
    ASSERT_OK(pair.b.qp.Connect(a));
    const Transfer transfer(pair, GetParam());
    ASSERT_TRUE(pair.Finish(1, 0, 1s));
    pair.network.RunFor(1s);

    EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, CompletionStatus::kRemoteInvalidRequest)));
    EXPECT_THAT(CauseOf(pair.a.done[0]), ContainsRegex(absl::StrCat("MTU[a-z ]* ", ours)));
    if (GetParam() != Operation::kRead) {
      EXPECT_THAT(pair.b.qp.error().ToString(), ContainsRegex(absl::StrCat("MTU[a-z ]* ", theirs)));
    }
    EXPECT_EQ(transfer.WrongBytes(), 0U);
  });
}

TEST_P(Mtu, APathThatDropsLargePacketsCarriesThemAsFragments) {
  SimPair pair;
  DropLargePackets(pair, 0);
  const Transfer transfer(pair, GetParam());
  ASSERT_TRUE(pair.Finish(1, 0, 1s));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
  EXPECT_TRUE(transfer.whole());
}

TEST_P(Mtu, WithAPeerThatTakesNoFragmentsItFailsInBoundedTimeNamingPlaneSizeAndMtu) {
  SimPair pair({.connect = false});
  Address a = pair.a.qp.address();
  Address b = pair.b.qp.address();
  a.max_payload = b.max_payload = 0;
  ASSERT_OK(pair.a.qp.Connect(b));
  ASSERT_OK(pair.b.qp.Connect(a));
  DropLargePackets(pair, 0);
  const Transfer small(pair, GetParam(), 1000);
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_TRUE(small.whole());

  const Transfer large(pair, GetParam());
  const Duration timeout = TransportConfig().timeout;
  // The end that reads has nothing unacknowledged, so it may learn only after the other gives up.
  const bool read = GetParam() == Operation::kRead;
  ASSERT_TRUE(pair.Finish(2, 0, (read ? 2 : 1) * timeout + 1s));
  EXPECT_FALSE(pair.a.done[1].ok());
  EXPECT_THAT(CauseOf(pair.a.done[1]), AllOf(HasSubstr("plane 0"), HasSubstr("bytes")));
  const absl::Status cause = read ? pair.b.qp.error() : pair.a.done[1].cause;
  EXPECT_THAT(cause.ToString(), AllOf(HasSubstr("plane 0"), HasSubstr("MTU may have been lowered"),
                                      ContainsRegex("packet of 4[01][0-9][0-9] bytes")));
  EXPECT_EQ(large.WrongBytes(), 0U);
}

TEST_P(Mtu, OnePlaneOfSeveralThatDropsLargePacketsIsAvoided) {
  for (uint8_t plane = 0; plane < 4; ++plane) {
    SimPair pair({.network = {.planes = 4}});
    DropLargePackets(pair, plane);
    const Transfer transfer(pair, GetParam(), 4 << 20);
    ASSERT_TRUE(pair.Finish(1, 0, 1s));
    EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
    EXPECT_TRUE(transfer.whole());
    EXPECT_GT((GetParam() == Operation::kRead ? pair.b : pair.a).qp.counters().plane_changes, 0U);
  }
}

}  // namespace
}  // namespace metaroce::test
