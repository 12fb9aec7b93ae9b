#ifndef METAROCE_TESTS_SUPPORT_MAPPING_H_
#define METAROCE_TESTS_SUPPORT_MAPPING_H_

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "gtest/gtest.h"

namespace metaroce::test {

// The ways in which a test can take memory away. The last three put other memory at its addresses.
enum class Loss { kUnmap, kProtect, kTruncate, kUnmapAndMap, kMapOver, kMoveAndMap };
inline constexpr std::array kLosses = {Loss::kUnmap,       Loss::kProtect, Loss::kTruncate,
                                       Loss::kUnmapAndMap, Loss::kMapOver, Loss::kMoveAndMap};

inline bool MapsAgain(Loss loss) { return loss >= Loss::kUnmapAndMap; }
inline const char* NameOf(Loss loss) {
  constexpr std::array kNames = {"Unmap",       "Protect", "Truncate",
                                 "UnmapAndMap", "MapOver", "MoveAndMap"};
  return kNames.at(static_cast<size_t>(loss));
}

// Negative if the system forbids it.
inline int OpenUserfaultfd() {
  constexpr int kUserModeOnly = 1;
  return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly));
}
inline bool HasUserfaultfd() {
  const int fd = OpenUserfaultfd();
  return fd >= 0 && close(fd) == 0;
}
inline constexpr char kNoUserfaultfd[] = "this system forbids userfaultfd";

// Pages of zeros, which a test may take away. They are of a file if they are to be truncated.
class Mapping {
 public:
  // A whole number of pages on any system.
  static constexpr size_t kPage = size_t{64} << 10;

  explicit Mapping(size_t size, Loss loss = Loss::kUnmap)
      : size_(size), mapped_(size), loss_(loss) {
    if (loss == Loss::kTruncate) {
      file_ = memfd_create("mapping", MFD_CLOEXEC);
      EXPECT_EQ(ftruncate(file_, size), 0);
    }
    const int flags = file_ < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    data_ = static_cast<std::byte*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file_, 0));
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (mapped_ > 0) munmap(data_, mapped_);
    if (file_ >= 0) close(file_);
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_, size_}; }
  bool IsAll(std::byte value, size_t from, size_t to) const {
    return std::all_of(data_ + from, data_ + to, [&](std::byte each) { return each == value; });
  }

  // Takes away everything from `offset` on.
  void Lose(size_t offset = 0) {
    std::byte* const at = data_ + offset;
    const size_t size = size_ - offset;
    if (loss_ == Loss::kUnmap) mapped_ = offset;
    if (loss_ == Loss::kProtect) {
      ASSERT_EQ(mprotect(at, size, PROT_NONE), 0);
    }
    if (loss_ == Loss::kTruncate) {
      ASSERT_EQ(ftruncate(file_, offset), 0);
    }
    if (loss_ == Loss::kUnmap || loss_ == Loss::kUnmapAndMap) {
      ASSERT_EQ(munmap(at, size), 0);
    }
    if (loss_ == Loss::kMoveAndMap) {
      const Mapping elsewhere(size);
      ASSERT_EQ(mremap(at, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere.data()),
                elsewhere.data());
    }
    if (MapsAgain(loss_)) {
      constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
      ASSERT_EQ(mmap(at, size, PROT_READ | PROT_WRITE, kFlags, -1, 0), at);
    }
  }

 private:
  std::byte* data_;
  size_t size_;
  size_t mapped_;
  Loss loss_;
  int file_ = -1;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_MAPPING_H_
