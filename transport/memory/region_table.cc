#include "transport/memory/region_table.h"

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace metaroce::transport {

absl::Status CheckRemoteAddress(const void* data, size_t size, Access access,
                                uint64_t remote_address) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  const bool aligned_alike = (remote_address - start) % sizeof(uint64_t) == 0;
  if (remote_address + size >= remote_address &&
      (aligned_alike || !Allows(access, Access::kRemoteAtomic))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "%d bytes at %#x cannot have the remote address %#x: it must not wrap, and for atomics "
      "must be aligned alike",
      size, start, remote_address));
}

const Region* RegionTable::Fetch(uint32_t key) const {
  const std::optional<Region> region = key != 0 ? device_.Use(key, shard_) : std::nullopt;
  return region ? &regions_.emplace(key, *region).first->second : nullptr;
}

void RegionTable::LookUp(uint32_t key) const {
  const auto found = regions_.find(key);
  last_found_ = found != regions_.end() ? &found->second : Fetch(key);
  last_key_ = last_found_ != nullptr ? key : 0;
}

void RegionTable::Remove(uint32_t key) {
  removals_ += regions_.erase(key);
  last_key_ = 0;
  last_found_ = nullptr;
}

bool RegionTable::MayInvalidate(KeyUser user, uint32_t key) const {
  if (const Region* const region = Find(key)) {
    return region->domain == user.domain && region->AllowsRemote(Access::kRemoteInvalidate);
  }
  bool may = false;
  device_.WithWindows([&](WindowTable& windows) { may = windows.MayInvalidate(key, user); });
  return may;
}

// The program may have ended the access itself since MayInvalidate().
void RegionTable::Invalidate(KeyUser user, uint32_t key) {
  const Region* const region = Find(key);
  if (region == nullptr) return InvalidateWindow(user, key).IgnoreError();
  if (region->invalidated != nullptr) *region->invalidated = true;
}

absl::Status RegionTable::BindWindow(KeyUser user, const Binding& binding) {
  const LocalBuffer& bytes = binding.bytes;
  if (!Allows(Access::kRemoteWrite | Access::kRemoteRead | Access::kRemoteAtomic, binding.access)) {
    return absl::InvalidArgumentError("a window allows only remote writes, reads and atomics");
  }
  if (bytes.size > 0) {
    const bool changes = !Allows(Access::kRemoteRead, binding.access);
    METAROCE_RETURN_IF_ERROR(
        CheckLocal(user.domain, bytes, changes ? Access::kLocalWrite : Access::kLocalRead));
    if (!Allows(Find(bytes.key)->access, Access::kBindWindows)) {
      return absl::InvalidArgumentError(
          "its region needs Access::kBindWindows, which in verbs is IBV_ACCESS_MW_BIND");
    }
    METAROCE_RETURN_IF_ERROR(
        CheckRemoteAddress(bytes.data, bytes.size, binding.access, binding.remote_address));
  }
  absl::Status status;
  device_.WithWindows([&](WindowTable& windows) { status = windows.Bind(binding, user); });
  return status;
}

absl::Status RegionTable::InvalidateWindow(KeyUser user, uint32_t key) {
  absl::Status status;
  device_.WithWindows([&](WindowTable& windows) { status = windows.Invalidate(key, user); });
  return status;
}

// Finding the region makes this shard one of its users, for which deregistering waits.
ProgramBytes RegionTable::ResolveWindow(KeyUser user, uint32_t key, uint64_t address,
                                        uint64_t length, Access access) const {
  std::optional<Binding> binding;
  device_.WithWindows([&](WindowTable& windows) { binding = windows.Use(key, user, shard_); });
  if (!binding || !Allows(binding->access, access)) return {};
  const LocalBuffer& bytes = binding->bytes;
  const uint64_t offset = address - binding->remote_address;
  if (length > bytes.size || offset > bytes.size - length || Find(bytes.key) == nullptr) return {};
  return {*this, bytes.Slice(offset, length)};
}

// A guarded copy may neither lock nor allocate. It need not: its region has been checked, and so is
// in this table already.
bool RegionTable::IsLost(uint32_t key, const std::byte* data, size_t size) const {
  const auto found = regions_.find(key);
  const LostPages* const lost = found == regions_.end() ? nullptr : found->second.lost;
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return lost != nullptr && lost->any() && lost->AnyOf(begin, begin + size);
}

// For a buffer that CheckLocal() refuses.
absl::Status RegionTable::LocalError(uint32_t domain, const LocalBuffer& buffer) const {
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
  return absl::InvalidArgumentError(
      "the local buffer will be written, so its region needs Access::kLocalWrite");
}

}  // namespace metaroce::transport
