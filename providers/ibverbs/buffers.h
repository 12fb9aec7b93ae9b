#ifndef METAROCE_PROVIDERS_IBVERBS_BUFFERS_H_
#define METAROCE_PROVIDERS_IBVERBS_BUFFERS_H_

#include <sys/mman.h>

#include <cstddef>
#include <span>

namespace metaroce::ibverbs {

// Equal buffers, in pages of their own that fork() leaves out: before Linux 5.12 the parent's next
// write would otherwise move them away from under the device.
class Buffers {
 public:
  Buffers(size_t count, size_t size) : stride_((size + 63) / 64 * 64) {
    void* const memory =
        mmap(nullptr, count * stride_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return;
    all_ = {static_cast<std::byte*>(memory), count * stride_};
    madvise(memory, all_.size(), MADV_DONTFORK);
  }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  ~Buffers() {
    if (!all_.empty()) munmap(all_.data(), all_.size());
  }

  // Empty if the system had no memory.
  std::span<std::byte> all() const { return all_; }
  std::span<std::byte> operator[](size_t index) const {
    return all_.subspan(index * stride_, stride_);
  }

 private:
  size_t stride_;
  std::span<std::byte> all_;
};

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_BUFFERS_H_
