#ifndef METAROCE_TRANSPORT_MESSAGE_PENDING_ATOMICS_H_
#define METAROCE_TRANSPORT_MESSAGE_PENDING_ATOMICS_H_

#include <algorithm>
#include <cstdint>

#include "transport/memory/program_bytes.h"

namespace metaroce::transport {

// The atomics of one tag that wait for their turn, and one address range that covers all of them.
class PendingAtomics {
 public:
  // Whether the tag has ever had one.
  bool in_use() const { return end_ != 0; }

  void Add(const ProgramBytes& word) {
    const uintptr_t end = word.address() + word.size();
    begin_ = count_ == 0 ? word.address() : std::min(begin_, word.address());
    end_ = count_ == 0 ? end : std::max(end_, end);
    ++count_;
  }
  void Remove() { --count_; }

  // Whether they may touch `memory`. If that is empty (a scattered receive), it may be anywhere.
  bool MayTouch(const ProgramBytes& memory) const {
    return count_ > 0 &&
           (!memory || (memory.address() < end_ && begin_ < memory.address() + memory.size()));
  }

 private:
  uint32_t count_ = 0;
  uintptr_t begin_ = 0;
  uintptr_t end_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_PENDING_ATOMICS_H_
