// With rc_ordering, pending messages to the same bytes leave them as if they had arrived in order.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <vector>

#include "base/random.h"
#include "tests/support/sim_pair.h"
#include "transport/message/placement.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::Property;
using Bytes = std::vector<std::byte>;

constexpr uint32_t kPacket = 256;

PairOptions Rc(Faults faults = {}) {
  return {.network = {.planes = 2},
          .config = {.faults = faults, .transport = {.mtu = kPacket, .rc_ordering = true}}};
}

uint64_t WordAt(const Bytes& bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof(word));
  return word;
}

// Posts requests at random to a few packets' worth of memory, and carries each out on a copy.
class Overlapping {
 public:
  static constexpr size_t kBytes = 24 * kPacket;

  explicit Overlapping(uint64_t seed)
      : random_(seed), pair_(Rc({.loss = 0.05, .reorder = 0.1, .seed = seed})) {}

  void Post(bool with_atomics) {
    const size_t size = 1 + random_.Below(random_.Chance(0.3) ? 16 : kBytes / 2);
    const size_t at = random_.Below(kBytes - size);
    const RemoteBuffer all = (random_.Chance(0.5) ? target_.region : alias_).remote();
    const uint64_t kind = random_.Below(with_atomics ? 4 : 3);
    if (kind == 3) return PostAtomic(all, at / 8 * 8);

    const Memory& source = locals_.emplace_back(pair_.a.domain, Pattern(size, random_.Next()));
    std::copy(source.bytes.begin(), source.bytes.end(), expected_.begin() + at);
    if (kind > 0) {
      ASSERT_OK(pair_.a.qp.Write(source.region, all.Slice(at, size)));
      return;
    }
    const size_t cut = random_.Chance(0.3) ? size / 2 : 0;
    const LocalBuffer into = target_.region.Slice(at, kBytes - at);
    ASSERT_OK(cut == 0 ? pair_.b.qp.Receive(into)
                       : pair_.b.qp.Receive({into.Slice(0, cut), into.Slice(cut, size - cut)}));
    ASSERT_OK(pair_.a.qp.Send(source.region));
  }

  void Check() {
    ASSERT_TRUE(pair_.Finish(locals_.size()));
    ASSERT_THAT(pair_.a.done, Each(Property(&Completion::ok, true)));
    ASSERT_TRUE(target_.bytes == expected_);
    for (const auto& [local, original] : originals_) ASSERT_EQ(WordAt(local->bytes, 0), original);
  }

 private:
  void PostAtomic(const RemoteBuffer& all, size_t at) {
    const Memory& local = locals_.emplace_back(pair_.a.domain, 8);
    originals_.emplace_back(&local, WordAt(expected_, at));
    const uint64_t addend = random_.Next();
    const uint64_t sum = WordAt(expected_, at) + addend;
    std::memcpy(&expected_[at], &sum, sizeof(sum));
    ASSERT_OK(pair_.a.qp.FetchAdd(local.region.local(), all.Slice(at, 8), addend));
  }

  Random random_;
  SimPair pair_;
  Memory target_{pair_.b.domain, kBytes};
  MemoryRegion alias_ =
      pair_.b.domain.RegisterAt(target_.bytes.data(), kBytes, kAnyAccess, 0x1000).value();
  Bytes expected_ = Bytes(kBytes);
  std::deque<Memory> locals_;
  std::vector<std::pair<const Memory*, uint64_t>> originals_;
};

void ExpectOverlapsInOrder(bool with_atomics) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    SCOPED_TRACE(seed);
    Overlapping overlapping(seed);
    for (int round = 0; round < 10; ++round) {
      for (int i = 0; i < 12; ++i) overlapping.Post(with_atomics);
      ASSERT_NO_FATAL_FAILURE(overlapping.Check());
    }
  }
}

TEST(Overlap, TheLaterOfWritesAndSendsWinsWhateverTheKey) { ExpectOverlapsInOrder(false); }

TEST(Overlap, AnAtomicSeesAllBeforeItAndNothingBehindIt) { ExpectOverlapsInOrder(true); }

TEST(Overlap, TheLaterOfTwoReadsIntoOneBufferWins) {
  SimPair pair(Rc({.loss = 0.05, .reorder = 0.1}));
  Memory source(pair.b.domain, Pattern(100 * kPacket, 1));
  Memory into(pair.a.domain, 20 * kPacket);
  Bytes expected = into.bytes;
  Random random(1);
  for (size_t posted = 0; posted < 200;) {
    for (int i = 0; i < 5; ++i, ++posted) {
      const size_t size = 1 + random.Below(15 * kPacket);
      const size_t from = random.Below(source.bytes.size() - size);
      const size_t to = random.Below(expected.size() - size);
      std::copy_n(source.bytes.begin() + from, size, expected.begin() + to);
      ASSERT_OK(
          pair.a.qp.Read(into.region.Slice(to, size), source.region.remote().Slice(from, size)));
    }
    ASSERT_TRUE(pair.Finish(posted));
    ASSERT_TRUE(into.bytes == expected);
  }
}

TEST(Overlap, AWriteLacksNoByteThatALaterOneFailedToBring) {
  SimPair pair(Rc());
  Memory first(pair.a.domain, Pattern(4 * kPacket, 1));
  Memory second(pair.a.domain, Pattern(4 * kPacket, 2));
  Memory target(pair.b.domain, 4 * kPacket);
  pair.Watch([msn = pair.a.qp.address().first_msn](const Seen& seen, SimPacket& packet) {
    if (!seen.is_data()) return;
    const bool earlier = seen.data.meth.msn.value() == msn;
    packet.extra_delay = earlier ? 500us : 0us;
    packet.drop = !earlier && seen.data.meth.posn == 1;
  });
  ASSERT_OK(pair.a.qp.Write(first.region, target.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(second.region, target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1)));
  Bytes expected = first.bytes;
  for (const size_t at : {0U, 2 * kPacket}) std::copy_n(&second.bytes[at], kPacket, &expected[at]);
  EXPECT_TRUE(target.bytes == expected);
}

TEST(PlacedRanges, AgreesWithAByteByByteRecordAndStaysSmall) {
  constexpr uintptr_t kSpace = 300;
  constexpr uint64_t kPending = 8;
  Random random(1);
  transport::PlacedRanges ranges;
  std::vector<uint64_t> writer;
  for (uint64_t step = 0; step < 4000; ++step) {
    const uint64_t oldest = step / 10;
    const uint64_t message = oldest + random.Below(kPending);
    // The addresses advance, so that stale entries must be dropped and are not just overwritten.
    const uintptr_t begin = step + random.Below(kSpace);
    const uintptr_t end = begin + 1 + random.Below(40);
    writer.resize(std::max(writer.size(), end));
    uintptr_t first = begin;
    while (first < end && writer[first] <= message) ++first;

    const AddressRange later = ranges.FirstLater({begin, end}, message);
    ASSERT_EQ(later.begin, first);
    ASSERT_TRUE(later.end <= end && (later.end > first || first == end));
    for (uintptr_t at = first; at < later.end; ++at) ASSERT_GT(writer[at], message);
    ranges.Add({begin, first}, message, oldest);
    std::fill(writer.begin() + begin, writer.begin() + first, message);
    ASSERT_LT(ranges.size(), 150U);
  }
}

}  // namespace
}  // namespace metaroce::test
