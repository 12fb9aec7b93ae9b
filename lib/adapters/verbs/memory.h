#ifndef METAROCE_LIB_ADAPTERS_VERBS_MEMORY_H_
#define METAROCE_LIB_ADAPTERS_VERBS_MEMORY_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <unordered_map>

#include "metaroce/buffer.h"

namespace metaroce::verbs {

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
