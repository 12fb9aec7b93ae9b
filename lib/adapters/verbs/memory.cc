// Protection domains and memory regions.

#include "lib/adapters/verbs/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>

#include "base/process/errors.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace metaroce::verbs {
namespace {

// MADV_POPULATE_READ and MADV_POPULATE_WRITE of Linux 5.14, which older headers lack.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

bool MappingsAllow(uintptr_t start, uintptr_t end, bool write) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  if (maps == nullptr) return false;
  uintptr_t low = 0;
  uintptr_t high = 0;
  std::array<char, 5> rights = {};
  while (start < end && std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &low, &high,
                                    rights.data()) == 3) {
    if (high <= start) continue;
    if (low > start || rights[0] != 'r' || (write && rights[1] != 'w')) return false;
    start = high;
  }
  return start >= end;
}

// A NIC refuses bad memory when it is registered. This also faults the pages in, as pinning does.
bool MayAccess(uintptr_t start, size_t length, bool write) {
  if (length == 0) return true;
  const uintptr_t end = start + length;
  start -= start % sysconf(_SC_PAGESIZE);
  const int advice = write ? kPopulateWrite : kPopulateRead;
  if (madvise(reinterpret_cast<void*>(start), end - start, advice) == 0) return true;
  // EINVAL stands for a missing right, and also for an older kernel and for a device's memory.
  return errno == EINVAL && MappingsAllow(start, end, write);
}

int CheckAccessFlags(unsigned int flags) {
  constexpr unsigned int kRemoteChange = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr unsigned int kTaken = IBV_ACCESS_LOCAL_WRITE | kRemoteChange | IBV_ACCESS_REMOTE_READ |
                                  IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB |
                                  IBV_ACCESS_OPTIONAL_RANGE;
  if ((flags & (IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND)) != 0) {
    return Refuse(EOPNOTSUPP, "there are no memory windows and no on-demand paging");
  }
  if ((flags & ~kTaken) != 0) return Refuse(EINVAL, "unknown access flags %#x", flags & ~kTaken);
  if ((flags & kRemoteChange) != 0 && (flags & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return Refuse(EINVAL, "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE");
  }
  return 0;
}

int CheckRegion(uintptr_t start, size_t length, uint64_t iova, unsigned int flags) {
  if (const int error = CheckAccessFlags(flags)) return error;
  if (start + length < start || iova + length < iova) {
    return Refuse(EINVAL, "the range wraps around");
  }
  if ((flags & IBV_ACCESS_REMOTE_ATOMIC) != 0 && (start - iova) % sizeof(uint64_t) != 0) {
    return Refuse(EINVAL, "for atomics, the address and the iova must be equal modulo 8");
  }
  const bool write = (flags & IBV_ACCESS_LOCAL_WRITE) != 0;
  if (!MayAccess(start, length, write)) {
    if (IsOutOfDescriptors(errno)) return Refuse(SystemError("read /proc/self/maps"));
    return Refuse(EFAULT, "not all %zu bytes at %#" PRIxPTR " are mapped and %s", length, start,
                  write ? "writable" : "readable");
  }
  return 0;
}

ibv_mr* Register(const char* name, ibv_pd* domain, void* data, size_t length, uint64_t iova,
                 unsigned int flags) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  if ((flags & IBV_ACCESS_ZERO_BASED) != 0) iova = 0;
  const Access local =
      (flags & IBV_ACCESS_LOCAL_WRITE) != 0 ? Access::kLocalWrite : Access::kLocalRead;

  ibv_mr* result = nullptr;
  ControlCall(name, domain, [&](Context& context) {
    Pd& pd = *static_cast<Pd*>(domain);
    // It may take long, so it comes before the lock.
    if (const int error = CheckRegion(start, length, iova, flags)) return error;
    const std::lock_guard hold(context.control);
    if (context.mrs.size() == kMaxMrs) return Refuse(ENOMEM, "max_mr is %u", kMaxMrs);
    auto region = pd.core.RegisterAt(data, length, local | RemoteAccessOf(flags), iova);
    if (!region.ok()) return Refuse(region.status());
    const uint32_t key = region->local().key;
    if (iova != start) context.iovas.Add(key, start - iova);
    const ibv_mr base = {pd.context, &pd, data, length, context.next_handle++, key, key};
    result = context.mrs.Add(std::make_unique<Mr>(base, *std::move(region)));
    ++pd.users;
    return 0;
  });
  return result;
}

}  // namespace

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

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return CreateCall<ibv_pd>(__func__, context, [&](Context& self, ibv_pd*& result) {
    if (self.pds.size() == kMaxPds) return Refuse(ENOMEM, "max_pd is %u", kMaxPds);
    result = self.pds.Add(std::make_unique<Pd>(ibv_pd{context, self.next_handle++},
                                               self.core->CreateProtectionDomain()));
    return 0;
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return DestroyCall(__func__, pd, [&](Context& context) {
    const Pd& self = *static_cast<Pd*>(pd);
    const std::lock_guard hold(context.control);
    if (self.users > 0) return Refuse(EBUSY, "%u MRs, QPs or SRQs still use it", self.users);
    context.pds.Take(self);
    return 0;
  });
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return Register(__func__, pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return Register(__func__, pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  return Register(__func__, pd, addr, length, iova, access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  return DestroyCall(__func__, mr, [&](Context& context) {
    const std::lock_guard hold(context.control);
    context.iovas.Remove(mr->lkey);
    --static_cast<Pd*>(mr->pd)->users;
    context.mrs.Take(*static_cast<Mr*>(mr));
    return 0;
  });
}

}  // extern "C"

}  // namespace metaroce::verbs
