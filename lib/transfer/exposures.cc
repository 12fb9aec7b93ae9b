#include "lib/transfer/exposures.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text/text.h"

namespace metaroce::transfer::internal {

absl::Status CheckBufferName(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a buffer's name has 1 to ", kMaxNameBytes, " bytes, not ", name.size()));
}

absl::StatusOr<Found> Exposures::Exposure::On(LocalDevice& device) {
  auto found = regions.find(&device);
  if (found == regions.end()) {
    const Access access = writable
                              ? Access::kRemoteRead | Access::kRemoteWrite | Access::kLocalWrite
                              : Access::kRemoteRead;
    // With an address of its own, no buffer answers to an earlier one's key, even by chance.
    const uint64_t address = SystemRandom() >> 1;
    METAROCE_ASSIGN_OR_RETURN(
        MemoryRegion region,
        device.domain().RegisterAt(memory.bytes().data(), memory.bytes().size(), access, address));
    found = regions.emplace(&device, std::move(region)).first;
  }
  const RemoteBuffer remote = found->second.remote();
  return Found{remote.address, remote.size, remote.key, writable};
}

absl::StatusOr<bool> Exposures::Add(std::string_view name, Memory memory, bool writable,
                                    LocalDevice& device) {
  METAROCE_RETURN_IF_ERROR(CheckBufferName(name));
  if (writable && memory.constant()) {
    return absl::InvalidArgumentError(absl::StrCat("cannot expose ", Quote(ToAbsl(name)),
                                                   " as writable: its memory is read-only"));
  }
  Exposure exposure = {std::move(memory), writable};
  METAROCE_RETURN_IF_ERROR(exposure.On(device).status());
  // Assigning to the old one would free its memory before its regions.
  const bool replaced = buffers_.erase(std::string(name)) > 0;
  buffers_.emplace(name, std::move(exposure));
  return replaced;
}

absl::Status Exposures::Remove(std::string_view name) {
  return buffers_.erase(std::string(name)) > 0 ? absl::OkStatus() : NoSuchBuffer(name);
}

absl::StatusOr<Found> Exposures::Find(std::string_view name, LocalDevice& device) {
  const auto found = buffers_.find(name);
  if (found == buffers_.end()) return NoSuchBuffer(name);
  return found->second.On(device);
}

std::vector<BufferInfo> Exposures::List() const {
  std::vector<BufferInfo> list;
  list.reserve(buffers_.size());
  for (const auto& [name, buffer] : buffers_) {
    list.push_back({name, buffer.memory.bytes().size(), buffer.writable});
  }
  return list;
}

absl::Status Exposures::NoSuchBuffer(std::string_view name) const {
  constexpr size_t kMostNamed = 8;
  std::string others;
  size_t named = 0;
  for (auto next = buffers_.begin(); next != buffers_.end() && named < kMostNamed; ++next) {
    absl::StrAppend(&others, named++ == 0 ? "; there is " : ", ", Quote(next->first));
  }
  if (named < buffers_.size()) absl::StrAppend(&others, " and ", buffers_.size() - named, " more");
  return absl::NotFoundError(absl::StrCat("no buffer is named ", Quote(ToAbsl(name)),
                                          ": it was withdrawn, or has not been exposed", others));
}

}  // namespace metaroce::transfer::internal
