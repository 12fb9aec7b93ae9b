#include "transport/memory/region_table.h"

#include "absl/strings/str_format.h"

namespace metaroce::transport {

const Region* RegionTable::Fetch(uint32_t key) const {
  const std::optional<Region> region = key != 0 ? source_(key) : std::nullopt;
  return region ? &regions_.emplace(key, *region).first->second : nullptr;
}

void RegionTable::Remove(uint32_t key) { removals_ += regions_.erase(key); }

bool RegionTable::MayInvalidate(uint32_t domain, uint32_t key) const {
  const Region* const region = Find(key);
  return region != nullptr && region->domain == domain &&
         region->AllowsRemote(Access::kRemoteInvalidate);
}

void RegionTable::Invalidate(uint32_t key) {
  const Region* const region = Find(key);
  if (region != nullptr && region->invalidated != nullptr) *region->invalidated = true;
}

// A guarded copy may neither lock nor allocate. It need not: its region has been checked, and so is
// in this table already.
bool RegionTable::IsLost(uint32_t key, const std::byte* data, size_t size) const {
  const auto found = regions_.find(key);
  const LostPages* const lost = found == regions_.end() ? nullptr : found->second.lost;
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return lost != nullptr && lost->any() && lost->AnyOf(begin, begin + size);
}

absl::Status RegionTable::CheckLocal(uint32_t domain, const LocalBuffer& buffer,
                                     Access access) const {
  if (buffer.size == 0) return absl::OkStatus();
  const Region* const found = Find(buffer.key);
  if (found == nullptr || found->domain != domain) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the local buffer's key %#x names no region of this queue pair's protection domain",
        buffer.key));
  }
  const Region& region = *found;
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
