#include "lib/adapters/nccl/ll128.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "absl/strings/ascii.h"

namespace metaroce::nccl {

// The protocol LL polls flags too, but needs only that each aligned 8 bytes are stored at once,
// which the device's aligned memcpy() does.
bool MayUseLl128() {
  const char* value = std::getenv("NCCL_PROTO");
  const std::string protocols = absl::AsciiStrToLower(value == nullptr ? "" : value);
  const bool named = protocols.find("ll128") != std::string::npos;
  // A list for each collective may say anything.
  if (protocols.find(':') != std::string::npos) return true;
  if (!protocols.empty()) return protocols.starts_with('^') != named;
  // By itself NCCL takes LL128 only for a NIC under the GPU's PCI switch, which ours never is, or
  // behind the coherent link of an Arm host.
#if defined(__x86_64__)
  return false;
#else
  return true;
#endif
}

void CopyInOrder(std::span<const std::byte> from, std::byte* to) {
  size_t done = 0;
  // A buffer that is not aligned has no flags.
  if (reinterpret_cast<uintptr_t>(to) % sizeof(uint64_t) == 0) {
    for (; done + sizeof(uint64_t) <= from.size(); done += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, from.data() + done, sizeof(word));
      __atomic_store_n(reinterpret_cast<uint64_t*>(to + done), word, __ATOMIC_RELEASE);
    }
  }
  if (done < from.size()) std::memcpy(to + done, from.data() + done, from.size() - done);
}

}  // namespace metaroce::nccl
