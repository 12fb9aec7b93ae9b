#include "transport/memory/region_table.h"

#include "absl/strings/str_format.h"

namespace metaroce::transport {

uint32_t RegionTable::Add(const Region& region, const std::function<uint64_t()>& random) {
  while (true) {
    const auto key = static_cast<uint32_t>(random());
    if (key != 0 && regions_.try_emplace(key, region).second) return key;
  }
}

void RegionTable::Remove(uint32_t key) { removals_ += regions_.erase(key); }

bool RegionTable::MayInvalidate(uint32_t domain, uint32_t key) const {
  const auto found = regions_.find(key);
  return found != regions_.end() && found->second.domain == domain &&
         Allows(found->second.access, Access::kRemoteInvalidate);
}

void RegionTable::Invalidate(uint32_t key) {
  const auto found = regions_.find(key);
  if (found == regions_.end()) return;
  Access& access = found->second.access;
  access = Allows(access, Access::kLocalWrite) ? Access::kLocalWrite : Access::kLocalRead;
}

bool RegionTable::IsLost(uint32_t key, const std::byte* data, size_t size) const {
  const auto found = regions_.find(key);
  const LostPages* const lost = found == regions_.end() ? nullptr : found->second.lost;
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return lost != nullptr && lost->any() && lost->AnyOf(begin, begin + size);
}

absl::Status RegionTable::CheckLocal(uint32_t domain, const LocalBuffer& buffer,
                                     Access access) const {
  if (buffer.size == 0) return absl::OkStatus();
  const auto found = regions_.find(buffer.key);
  if (found == regions_.end() || found->second.domain != domain) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the local buffer's key %#x names no region of this queue pair's protection domain",
        buffer.key));
  }
  const Region& region = found->second;
  const auto start = reinterpret_cast<uintptr_t>(buffer.data);
  if (!region.Contains(start, buffer.size)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the local buffer (%d bytes at offset %d) is outside its region of %d bytes", buffer.size,
        static_cast<int64_t>(start - region.address()), region.size));
  }
  if (!Allows(region.access, access)) {
    return absl::InvalidArgumentError(
        "the local buffer will be written, so its region needs Access::kLocalWrite");
  }
  return absl::OkStatus();
}

}  // namespace metaroce::transport
