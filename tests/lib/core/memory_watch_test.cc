// Learning of unmapping: that no race gets past it, and that the program notices nothing else.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/random.h"
#include "base/unique_fd.h"
#include "memory_pair.h"

namespace metaroce::test {
namespace {

bool KernelIsAtLeast(int major, int minor) {
  std::pair<int, int> release;
  char dot = 0;
  std::ifstream("/proc/sys/kernel/osrelease") >> release.first >> dot >> release.second;
  return release >= std::pair(major, minor);
}

class UnmapWatch : public testing::Test, protected ManualPair {
 protected:
  static constexpr auto kWorks = CompletionStatus::kSuccess;
  static constexpr auto kRefused = CompletionStatus::kRemoteAccessError;
  static constexpr size_t kPage = Mapping::kPage;

  void SetUp() override {
    if (!HasUserfaultfd()) GTEST_SKIP() << kNoUserfaultfd;
  }

  MemoryRegion Register(std::byte* data, size_t size) {
    return b.domain.Register(data, size, kAnyAccess).value();
  }

  // As a registration cache would. The range is its own for as long as the result lives.
  static UniqueFd WatchElsewhere(std::byte* data, size_t size,
                                 uint64_t mode = UFFDIO_REGISTER_MODE_WP) {
    UniqueFd fd(OpenUserfaultfd());
    uffdio_api api = {.api = UFFD_API, .features = 0, .ioctls = 0};
    uffdio_register request = {
        .range = {reinterpret_cast<uintptr_t>(data), size}, .mode = mode, .ioctls = 0};
    const bool taken =
        ioctl(fd.get(), UFFDIO_API, &api) == 0 && ioctl(fd.get(), UFFDIO_REGISTER, &request) == 0;
    return taken ? std::move(fd) : UniqueFd();
  }
  static bool IsWatched(std::byte* data, size_t size) {
    return !WatchElsewhere(data, size).valid();
  }
};

TEST_F(UnmapWatch, LetsNoPacketLandOnceTheMemoryHasBeenReplaced) {
  Host busy(Device::Open().value());
  const Memory source(a.domain, std::vector<std::byte>(8 * kPage, std::byte{1}));
  for (int round = 0; round < 20; ++round) {
    QueuePair from = a.domain.CreateQueuePair(a.cq).value();
    QueuePair to = busy.domain.CreateQueuePair(busy.cq).value();
    Connect(from, to);
    // A sanitizer cannot see the order that the kernel imposes, so only system calls go near it.
    const Mapping target(source.bytes.size());
    const MemoryRegion region = RegisterAll(busy, target);
    std::atomic<int> writes = 0;
    std::thread writer([&] {
      while (from.Write(source.region, region.remote()).ok() && Next(a).status == kWorks) ++writes;
    });
    while (writes < 2) std::this_thread::yield();
    EXPECT_EQ(syscall(SYS_mmap, target.data(), target.size(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
              reinterpret_cast<intptr_t>(target.data()));
    // It zeroes what landed during that call.
    EXPECT_EQ(madvise(target.data(), target.size(), MADV_DONTNEED), 0);
    writer.join();
    to.AbortTag();
    ASSERT_TRUE(target.IsAll(std::byte{0}, 0, target.size()));
  }
}

// The copy is held in a page fault. One that a signal handler interrupts may likewise never end.
TEST_F(UnmapWatch, MakesUnmappingWaitForACopyThatIsUnderWayButNotForEver) {
  for (const bool copy_ends_first : {true, false}) {
    const Mapping slow(kPage);
    UniqueFd faults = WatchElsewhere(slow.data(), kPage, UFFDIO_REGISTER_MODE_MISSING);
    const MemoryRegion target = RegisterAll(b, slow);
    Mapping other(kPage);
    const MemoryRegion watched = RegisterAll(b, other);
    const std::jthread writer([&] { EXPECT_EQ(Write(target.remote().Slice(0, 8)), kWorks); });
    uffd_msg fault = {};
    EXPECT_EQ(read(faults.get(), &fault, sizeof(fault)), static_cast<ssize_t>(sizeof(fault)));

    const auto start = std::chrono::steady_clock::now();
    constexpr std::chrono::milliseconds kHeld(30);
    std::thread unmapper([&] {
      other.Lose();
      EXPECT_GE(std::chrono::steady_clock::now() - start, kHeld);
    });
    copy_ends_first ? std::this_thread::sleep_for(kHeld) : unmapper.join();
    faults = UniqueFd();
    if (unmapper.joinable()) unmapper.join();
  }
}

// Returns as soon as other memory is there, when the thread's call may still be under way.
std::jthread ReplaceOnAnotherThread(const Mapping& mapping) {
  mapping.data()[0] = std::byte{1};
  std::jthread replacer([&mapping] {
    syscall(SYS_mmap, mapping.data(), mapping.size(), PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  });
  while (*static_cast<volatile std::byte*>(mapping.data()) != std::byte{0}) {
    std::this_thread::yield();
  }
  return replacer;
}

TEST_F(UnmapWatch, SparesMemoryThatIsRegisteredBeforeTheEventOfItsAddressIsRead) {
  const Mapping mapping(kPage);
  for (int round = 0; round < 50; ++round) {
    const MemoryRegion stale = RegisterAll(b, mapping);
    std::jthread replacer = ReplaceOnAnotherThread(mapping);
    const MemoryRegion fresh = RegisterAll(b, mapping);
    replacer.join();
    ASSERT_EQ(Write(fresh.remote().Slice(0, 8)), kWorks);
  }
}

TEST_F(UnmapWatch, RefusesAStaleKeyBeforeTheEventOfItsAddressIsRead) {
  const Mapping mapping(kPage);
  const Memory source(a.domain, 8);
  for (int round = 0; round < 200; ++round) {
    QueuePair from = a.domain.CreateQueuePair(a.cq).value();
    QueuePair to = b.domain.CreateQueuePair(b.cq).value();
    Connect(from, to);
    const MemoryRegion stale = RegisterAll(b, mapping);
    ASSERT_OK(from.Write(source.region, stale.remote()));
    // A thread that has just asked the kernel does not ask again at once.
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::jthread replacer = ReplaceOnAnotherThread(mapping);
    b.device.Progress();
    ASSERT_EQ(Next(a).status, kRefused);
  }
}

// Against a model, for regions that overlap and pages that come and go.
TEST_F(UnmapWatch, WatchesJustThePagesThatRegionsStillHave) {
  constexpr size_t kPages = 8;
  struct Slot {
    std::optional<MemoryRegion> region;
    size_t first = 0;
    size_t count = 0;
    std::array<bool, kPages> has = {};
  };
  const Mapping mapping(kPages * kPage);
  std::array<Slot, 4> slots;
  Random random(1);
  for (int step = 0; step < 300; ++step) {
    Slot& slot = slots[random.Next() % slots.size()];
    const size_t page = random.Next() % kPages;
    std::byte* const at = mapping.data() + page * kPage;
    if (random.Next() % 4 == 0) {
      ASSERT_EQ(
          mmap(at, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
          at);
      for (Slot& each : slots) each.has[page] = false;
    } else if (!slot.region) {
      const size_t count = 1 + random.Next() % (kPages - page);
      slot = {Register(at, count * kPage), page, count};
      std::fill_n(slot.has.begin() + page, count, true);
    } else {
      const size_t tried = page % slot.count;
      ASSERT_EQ(Write(slot.region->remote().Slice(tried * kPage, 8)),
                slot.has[slot.first + tried] ? kWorks : kRefused);
      slot = {};
    }
    for (size_t i = 0; i < kPages; ++i) {
      ASSERT_EQ(IsWatched(mapping.data() + i * kPage, kPage),
                std::ranges::any_of(slots, [&](const Slot& each) { return each.has[i]; }))
          << "step " << step << ", page " << i;
    }
  }
}

TEST_F(UnmapWatch, LeavesPagesToAUserfaultfdThatHadThemFirst) {
  const Mapping mapping(kPage);
  const UniqueFd cache = WatchElsewhere(mapping.data(), kPage);
  ASSERT_TRUE(cache.valid());
  {
    const MemoryRegion region = RegisterAll(b, mapping);
    EXPECT_EQ(Write(region.remote()), kWorks);
  }
  EXPECT_TRUE(IsWatched(mapping.data(), kPage));
}

TEST_F(UnmapWatch, PassesOverARegionThatAsksForNoneAndStillSurvivesItsLoss) {
  Mapping mapping(kPage, Loss::kProtect);
  const MemoryRegion region = b.domain.RegisterUnwatched(mapping.data(), kPage, kAnyAccess).value();
  EXPECT_FALSE(IsWatched(mapping.data(), kPage));
  EXPECT_EQ(Write(region.remote()), kWorks);
  mapping.Lose();
  EXPECT_EQ(Write(region.remote()), kRefused);
}

TEST_F(UnmapWatch, IsLeftOutForAProgramThatWantsNoThread) {
  Host host(Device::Open({.progress = Progress::kManual, .stat = false}).value());
  const Mapping mapping(kPage);
  const MemoryRegion region = RegisterAll(host, mapping);
  EXPECT_FALSE(IsWatched(mapping.data(), kPage));
}

TEST_F(UnmapWatch, ChangesNeitherPageFaultsNorSystemCalls) {
  const Mapping mapping(2 * kPage);
  const MemoryRegion region = RegisterAll(b, mapping);
  const UniqueFd zeros(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(read(zeros.get(), mapping.data(), kPage), static_cast<ssize_t>(kPage));
  mapping.data()[kPage] = std::byte{1};
  // As an allocator does with what is free. The addresses stay the program's.
  ASSERT_EQ(madvise(mapping.data(), mapping.size(), MADV_DONTNEED), 0);
  EXPECT_EQ(Write(region.remote(), std::byte{2}), kWorks);
  EXPECT_TRUE(mapping.IsAll(std::byte{2}, 0, mapping.size()));
}

TEST_F(UnmapWatch, LeavesInOnePieceAMappingThatGrewWhileRegistered) {
  // What other threads map meanwhile fills the room from its top, far from where this grows.
  constexpr size_t kRoom = size_t{1} << 30;
  void* const start = mmap(nullptr, kPage + kRoom, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(start, MAP_FAILED);
  auto* const data = static_cast<std::byte*>(start);
  {
    const MemoryRegion region = Register(data, kPage);
    ASSERT_EQ(munmap(data + kPage, kRoom), 0);
    ASSERT_EQ(mremap(data, kPage, 2 * kPage, 0), data);
  }
  if (!KernelIsAtLeast(6, 11)) GTEST_SKIP() << "before Linux 6.11, growth goes unseen";
  ASSERT_EQ(mremap(data, 2 * kPage, 3 * kPage, 0), data) << "errno " << errno;
  munmap(data, 3 * kPage);
}

TEST_F(UnmapWatch, LeavesTheProgramMostOfItsMappings) {
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  };
  ptrdiff_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  const size_t count = std::min<size_t>(limit / 4, 20'000);
  const size_t stride = 2 * sysconf(_SC_PAGESIZE);
  const Mapping mapping(count * stride);
  const ptrdiff_t before = mappings();
  std::vector<MemoryRegion> regions;
  regions.reserve(count);
  for (size_t i = 0; i < count; ++i) regions.push_back(Register(mapping.data() + i * stride, 8));
  EXPECT_LT(mappings() - before, limit / 3);
  EXPECT_EQ(Write(regions.back().remote()), kWorks);
  regions.clear();
  EXPECT_LT(mappings() - before, 200);
}

TEST_F(UnmapWatch, LetsAThreadUnmapWhileItHoldsTheDevice) {
  Mapping mapping(kPage);
  bool unmapped = false;
  const auto unmap = [&](const AsyncEvent& /*event*/) {
    if (!std::exchange(unmapped, true)) mapping.Lose();
  };
  b = Host(Device::Open({.progress = Progress::kManual}, {.on_event = unmap}).value());
  const MemoryRegion region = RegisterAll(b, mapping);
  EXPECT_EQ(Write({.address = 0, .size = 8, .key = region.remote().key}), kRefused);
  EXPECT_TRUE(unmapped);
  EXPECT_EQ(Write(region.remote()), kRefused);
}

TEST_F(UnmapWatch, LetsThreadsFreeRegisteredMemoryWhileOthersRegister) {
  const auto churn = [&](uint64_t seed) {
    Random random(seed);
    for (int i = 0; i < 300; ++i) {
      std::vector<std::byte> bytes(1 + random.Next() % (1 << 18));
      const MemoryRegion region = Register(bytes.data(), bytes.size());
      bytes = std::vector<std::byte>();
      malloc_trim(0);
    }
  };
  const std::jthread one(churn, 1);
  const std::jthread other(churn, 2);
  for (size_t size = 1000; size < (1 << 20); size *= 2) {
    const Memory target(b.domain, size);
    ASSERT_EQ(Write(target.region.remote()), kWorks);
  }
}

// Each of these changes the process for good, so it runs in one of its own.
class UnmapWatchDeathTest : public testing::Test {
 protected:
  UnmapWatchDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void WriteToWhereTheHeapGrewBack() {
    // So that malloc() has no cause to move the break meanwhile.
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    void* volatile reserve = std::malloc(30 << 20);
    std::free(reserve);

    ManualPair pair;
    auto* const top = static_cast<std::byte*>(sbrk(2 * Mapping::kPage)) + Mapping::kPage;
    const MemoryRegion region = pair.b.domain.Register(top, 8, kAnyAccess).value();
    const bool worked = pair.Write(region.remote()) == CompletionStatus::kSuccess;
    sbrk(-2 * Mapping::kPage);
    const bool refused = pair.Write(region.remote()) == CompletionStatus::kRemoteAccessError;
    sbrk(2 * Mapping::kPage);
    const bool still = pair.Write(region.remote()) == CompletionStatus::kRemoteAccessError;
    _exit(worked && refused && still && *top == std::byte{0} ? 0 : 1);
  }

  static void WriteWithoutUserfaultfd() {
    std::array<sock_filter, 4> filter = {{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program = {filter.size(), filter.data()};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);

    ManualPair pair;
    Mapping mapping(2 * Mapping::kPage);
    const MemoryRegion region = RegisterAll(pair.b, mapping);
    const bool worked = pair.Write(region.remote()) == CompletionStatus::kSuccess;
    mapping.Lose(Mapping::kPage);
    const bool refused = pair.Write(region.remote().Slice(Mapping::kPage, 8)) ==
                         CompletionStatus::kRemoteAccessError;
    _exit(!HasUserfaultfd() && worked && refused ? 0 : 1);
  }
};

TEST_F(UnmapWatchDeathTest, KeepsAStaleKeyOutOfAHeapThatShrankAndGrew) {
  if (!HasUserfaultfd()) GTEST_SKIP() << kNoUserfaultfd;
  EXPECT_EXIT(WriteToWhereTheHeapGrewBack(), testing::ExitedWithCode(0), "");
}

TEST_F(UnmapWatchDeathTest, IsNotNeededToSurviveUnmapping) {
  EXPECT_EXIT(WriteWithoutUserfaultfd(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace metaroce::test
