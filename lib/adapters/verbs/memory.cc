// Memory regions.

#include "lib/adapters/verbs/memory.h"

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/mappings.h"
#include "lib/adapters/verbs/objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace metaroce::verbs {
namespace {

int CheckAccessFlags(unsigned int flags) {
  constexpr unsigned int kRemoteChange = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr unsigned int kTaken = IBV_ACCESS_LOCAL_WRITE | kRemoteChange | IBV_ACCESS_REMOTE_READ |
                                  IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
                                  IBV_ACCESS_OPTIONAL_RANGE;
  if ((flags & IBV_ACCESS_ON_DEMAND) != 0) {
    return Refuse(EOPNOTSUPP, "there is no on-demand paging");
  }
  if ((flags & ~kTaken) != 0) return Refuse(EINVAL, "unknown access flags %#x", flags & ~kTaken);
  if ((flags & kRemoteChange) != 0 && (flags & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return Refuse(EINVAL, "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE");
  }
  return 0;
}

int CheckRegion(const RegionAttributes& region) {
  if (const int error = CheckAccessFlags(region.flags)) return error;
  const uintptr_t start = region.start();
  if (start + region.length < start || region.first() + region.length < region.first()) {
    return Refuse(EINVAL, "the range wraps around");
  }
  if ((region.flags & IBV_ACCESS_REMOTE_ATOMIC) != 0 &&
      (start - region.first()) % sizeof(uint64_t) != 0) {
    return Refuse(EINVAL, "for atomics, the address and the iova must be equal modulo 8");
  }
  return 0;
}

Access AccessOf(const RegionAttributes& region) {
  Access access = RemoteAccessOf(region.flags);
  if (region.writable()) access = access | Access::kLocalWrite;
  // InfiniBand binds no window to a zero-based region.
  if ((region.flags & (IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED)) == IBV_ACCESS_MW_BIND) {
    access = access | Access::kBindWindows;
  }
  return access;
}

// Gives `mr` a new region of the core, and so a new key. A failure changes nothing. The caller
// holds `control`.
int Place(Context& context, Mr& mr, Pd& pd, const RegionAttributes& wanted) {
  auto region = pd.core.RegisterAt(wanted.data, wanted.length, AccessOf(wanted), wanted.first());
  if (!region.ok()) return Refuse(region.status());
  const uint32_t key = region->local().key;
  if (wanted.first() != wanted.start()) context.iovas.Add(key, wanted.start() - wanted.first());
  if (mr.core) context.iovas.Remove(mr.core->local().key);
  mr.core = *std::move(region);
  mr.lkey = mr.rkey = key;
  mr.addr = wanted.data;
  mr.length = wanted.length;
  return 0;
}

int CheckUnbound(const Mr& mr) {
  return mr.core->has_windows() ? Refuse(EBUSY, "a window is bound to it") : 0;
}

// What libibverbs itself refuses, before it asks a driver.
int CheckChanges(int changes, const void* data, size_t length, int flags) {
  if ((changes & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0) {
    return Refuse(EINVAL, "unknown changes in the flags %#x", changes);
  }
  if ((changes & IBV_REREG_MR_CHANGE_TRANSLATION) != 0 && (data == nullptr || length == 0)) {
    return Refuse(EINVAL, "a new translation needs an address and a length");
  }
  if ((changes & IBV_REREG_MR_CHANGE_ACCESS) == 0 && flags != 0) {
    return Refuse(EINVAL, "new access needs IBV_REREG_MR_CHANGE_ACCESS");
  }
  return 0;
}

// Unless it `moves` or its addresses change, the region keeps its key, and work on it goes on.
int ChangeRegion(Context& context, Mr& mr, Pd& pd, const RegionAttributes& wanted, bool moves) {
  if (const int error = CheckRegion(wanted)) return error;
  if (moves || (wanted.writable() && !mr.attributes.writable())) {
    if (const int error = CheckMapped(wanted.start(), wanted.length, wanted.writable()))
      return error;
  }
  const std::lock_guard hold(context.control);
  if (const int error = CheckUnbound(mr)) return error;
  if (moves || wanted.first() != mr.attributes.first()) {
    if (const int error = Place(context, mr, pd, wanted)) return error;
  } else if (const absl::Status status = pd.core.Reregister(*mr.core, AccessOf(wanted));
             !status.ok()) {
    return Refuse(status);
  }
  mr.attributes = wanted;
  --static_cast<Pd*>(std::exchange(mr.pd, &pd))->users;
  ++pd.users;
  return 0;
}

ibv_mr* RegisterCall(const char* name, ibv_pd* pd, const RegionAttributes& wanted) {
  ibv_mr* result = nullptr;
  ControlCall(name, pd, [&](Context& context) { return Register(context, pd, wanted, result); });
  return result;
}

}  // namespace

int Register(Context& context, ibv_pd* domain, const RegionAttributes& wanted, ibv_mr*& result) {
  if (const int error = CheckRegion(wanted)) return error;
  if (const int error = CheckMapped(wanted.start(), wanted.length, wanted.writable())) return error;
  Pd& pd = *static_cast<Pd*>(domain);
  const std::lock_guard hold(context.control);
  if (context.mrs.size() == kMaxMrs) return Refuse(ENOMEM, "max_mr is %u", kMaxMrs);
  auto mr = std::make_unique<Mr>();
  if (const int error = Place(context, *mr, pd, wanted)) return error;
  mr->context = pd.context;
  mr->pd = &pd;
  mr->handle = context.next_handle++;
  mr->attributes = wanted;
  result = context.mrs.Add(std::move(mr));
  ++pd.users;
  return 0;
}

Access RemoteAccessOf(unsigned int flags) {
  Access access = Access::kLocalRead;
  if ((flags & IBV_ACCESS_REMOTE_WRITE) != 0) access = access | Access::kRemoteWrite;
  if ((flags & IBV_ACCESS_REMOTE_READ) != 0) access = access | Access::kRemoteRead;
  if ((flags & IBV_ACCESS_REMOTE_ATOMIC) != 0) access = access | Access::kRemoteAtomic;
  return access;
}

void IovaTable::Add(uint32_t key, uintptr_t pointer_minus_iova) {
  const std::lock_guard hold(mutex_);
  offsets_[key] = pointer_minus_iova;
  any_ = true;
}

void IovaTable::Remove(uint32_t key) {
  const std::lock_guard hold(mutex_);
  offsets_.erase(key);
  any_ = !offsets_.empty();
}

void IovaTable::TranslateEach(std::span<LocalBuffer> buffers) {
  const std::lock_guard hold(mutex_);
  for (LocalBuffer& buffer : buffers) {
    const auto found = offsets_.find(buffer.key);
    if (found == offsets_.end()) continue;
    buffer.data =
        reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(buffer.data) + found->second);
  }
}

extern "C" {

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return RegisterCall(__func__, pd, {addr, length, reinterpret_cast<uintptr_t>(addr), access});
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return RegisterCall(__func__, pd, {addr, length, iova, access});
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  return RegisterCall(__func__, pd, {addr, length, iova, static_cast<int>(access)});
}

// IBV_REREG_MR_ERR_CMD would allow the region to be broken, but here it is still whole.
int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length, int access) {
  if (Shielded(__func__, [&] { return CheckChanges(flags, addr, length, access); }) != 0) {
    return IBV_REREG_MR_ERR_INPUT;
  }
  const int failure = ControlCall(__func__, mr, [&](Context& context) {
    Mr& self = *static_cast<Mr*>(mr);
    if ((flags & IBV_REREG_MR_CHANGE_PD) == 0) pd = self.pd;
    if (const int error = CheckOwn(context, pd)) return error;
    RegionAttributes wanted = self.attributes;
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    if (moves) wanted = {addr, length, reinterpret_cast<uintptr_t>(addr), wanted.flags};
    if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) wanted.flags = access;
    return ChangeRegion(context, self, *static_cast<Pd*>(pd), wanted, moves);
  });
  return failure == 0 ? 0 : IBV_REREG_MR_ERR_CMD;
}

int ibv_dereg_mr(ibv_mr* mr) {
  return DestroyCall(__func__, mr, [&](Context& context) {
    const Mr& self = *static_cast<Mr*>(mr);
    const std::lock_guard hold(context.control);
    if (const int error = CheckUnbound(self)) return error;
    context.iovas.Remove(self.core->local().key);
    --static_cast<Pd*>(mr->pd)->users;
    context.mrs.Take(self);
    return 0;
  });
}

}  // extern "C"

}  // namespace metaroce::verbs
