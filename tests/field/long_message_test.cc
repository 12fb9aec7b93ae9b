// 1 GiB + 4 bytes is four messages of 65,536 packets and one of a single word. Neither end of it is
// ever in memory at once.

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstring>
#include <vector>

#include "base/unique_fd.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

constexpr size_t kLongBytes = (size_t{1} << 30) + 4;
// Whole pages of any size, and a prime number of them, so that no two messages start alike.
constexpr size_t kTile = 61 * 65536;
constexpr size_t kMapped = (kLongBytes / kTile + 1) * kTile;

class Mapping {
 public:
  Mapping()
      : start_(static_cast<std::byte*>(mmap(nullptr, kMapped, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(start_, kMapped); }

  bool ok() const { return start_ != MAP_FAILED; }
  std::byte* at(size_t offset) const { return start_ + offset; }

 private:
  std::byte* start_;
};

class LongMessage : public testing::Test {
 protected:
  // The source is one tile, mapped over and over.
  void SetUp() override {
    ASSERT_TRUE(source.ok() && target.ok());
    const UniqueFd file(memfd_create("tile", MFD_CLOEXEC));
    ASSERT_EQ(write(file.get(), tile.data(), kTile), static_cast<ssize_t>(kTile));
    for (size_t offset = 0; offset < kMapped; offset += kTile) {
      ASSERT_NE(mmap(source.at(offset), kTile, PROT_READ, MAP_SHARED | MAP_FIXED, file.get(), 0),
                MAP_FAILED);
    }
  }

  // Gives back each tile of the target once it is right. A later write to it would crash.
  void Sweep() {
    while (verified + kTile <= kLongBytes && *target.at(verified + kTile - 1) != std::byte{0} &&
           std::memcmp(target.at(verified), tile.data(), kTile) == 0) {
      ASSERT_NE(mmap(target.at(verified), kTile, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                     -1, 0),
                MAP_FAILED);
      verified += kTile;
    }
  }

  void FinishAndVerify() {
    for (int ms = 0; ms < 10'000 && pair.a.Collect() == 0; ++ms) {
      pair.network.RunFor(std::chrono::milliseconds(1));
      Sweep();
    }
    ASSERT_THAT(pair.a.done, testing::ElementsAre(Succeeded(0)));
    EXPECT_EQ(pair.a.done[0].bytes, kLongBytes);
    ASSERT_EQ(verified, kMapped - kTile);
    std::vector<std::byte> last(tile.begin(), tile.begin() + kLongBytes % kTile);
    last.resize(kTile);
    EXPECT_EQ(std::memcmp(target.at(verified), last.data(), kTile), 0);
  }

  std::vector<std::byte> tile = Pattern(kTile, 1);
  Mapping source;
  Mapping target;
  size_t verified = 0;
  SimPair pair{{.network = {.planes = 2}, .config = {.faults = {.loss = 0.0001}}}};
};

TEST_F(LongMessage, AWriteOfAGibibyteAndFourBytesArrivesWhole) {
  const MemoryRegion from =
      pair.a.domain.Register(source.at(0), kLongBytes, Access::kLocalRead).value();
  const MemoryRegion to = pair.b.domain.Register(target.at(0), kLongBytes, kAnyAccess).value();
  ASSERT_OK(pair.a.qp.Write(from, to.remote()));
  FinishAndVerify();
}

TEST_F(LongMessage, AReadOfAGibibyteAndFourBytesArrivesWhole) {
  const MemoryRegion from =
      pair.b.domain.Register(source.at(0), kLongBytes, Access::kRemoteRead).value();
  const MemoryRegion into = pair.a.domain.Register(target.at(0), kLongBytes).value();
  ASSERT_OK(pair.a.qp.Read(into, from.remote()));
  FinishAndVerify();
}

}  // namespace
}  // namespace metaroce::test
