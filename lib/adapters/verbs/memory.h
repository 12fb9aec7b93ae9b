#ifndef METAROCE_LIB_ADAPTERS_VERBS_MEMORY_H_
#define METAROCE_LIB_ADAPTERS_VERBS_MEMORY_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>

#include "metaroce/buffer.h"

namespace metaroce::verbs {

struct Context;

// A region as the program asks for it.
struct RegionAttributes {
  uintptr_t start() const { return reinterpret_cast<uintptr_t>(data); }
  // The address of its first byte in work requests.
  uint64_t first() const { return (flags & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova; }
  bool writable() const { return (flags & IBV_ACCESS_LOCAL_WRITE) != 0; }

  void* data = nullptr;
  size_t length = 0;
  uint64_t iova = 0;
  int flags = 0;
};

// The body of each call that registers memory. It takes `control`. Returns 0 or an errno value.
int Register(Context& context, ibv_pd* domain, const RegionAttributes& wanted, ibv_mr*& result);

// The remote rights among verbs access flags.
Access RemoteAccessOf(unsigned int flags);

// The regions whose iova differs from their virtual address. A verbs SGE holds an iova, and the
// core needs a pointer.
class IovaTable {
 public:
  void Add(uint32_t key, uintptr_t pointer_minus_iova);
  void Remove(uint32_t key);

  void Translate(std::span<LocalBuffer> buffers) {
    if (any_.load(std::memory_order_relaxed)) TranslateEach(buffers);
  }

 private:
  void TranslateEach(std::span<LocalBuffer> buffers);

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::unordered_map<uint32_t, uintptr_t> offsets_;
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_MEMORY_H_
