#ifndef METAROCE_LIB_CORE_MEMORY_DEVICE_MEMORY_H_
#define METAROCE_LIB_CORE_MEMORY_DEVICE_MEMORY_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "transport/memory/guard.h"
#include "transport/memory/lost_pages.h"

namespace metaroce::internal {

// Keeps a region's LostPages up to date for as long as it lives.
class RegionWatch {
 public:
  virtual ~RegionWatch() = default;
  virtual const transport::LostPages& lost() const = 0;
};

// Protects one shard's copies from registered memory that is unmapped, by connecting the shard to
// the process's fault handler and unmap watcher.
//
// A process may hold several copies of this library, but a signal has one handler and a page one
// userfaultfd. So the copy that was loaded first makes these for all, and the others know only what
// this file and its includes declare. Any change to that must raise kDeviceMemoryVersion.
class DeviceMemory : public transport::MemoryGuard {
 public:
  static std::unique_ptr<DeviceMemory> Make();

  // For a further shard of the same device. It must be destroyed before this one.
  virtual std::unique_ptr<DeviceMemory> MakeForShard() = 0;

  // Call it on the first shard's object; it covers all shards. Null if the kernel cannot watch
  // that memory. It needs no lock, and the result must be destroyed before this.
  virtual std::unique_ptr<RegionWatch> Watch(const std::byte* data, size_t size) = 0;

  // Call when a poll has found nothing to do, so that the next copy need not stop for checks.
  void OnIdle() {
    if (!prepared_ && std::exchange(skipped_checks_, false)) CheckAhead();
  }

  // Call just before releasing the shard's lock.
  void OnUnlock() {
    prepared_ = false;
    if (blocked_signals_ != 0) Reblock();
  }

 protected:
  using MemoryGuard::MemoryGuard;

  virtual void CheckAhead() = 0;
  virtual void Reblock() = 0;

  unsigned blocked_signals_ = 0;  // Those that Prepare() had to unblock.
  bool skipped_checks_ = false;   // Whether Prepare() has, since OnIdle().
};

inline constexpr int kDeviceMemoryVersion = 3;

// The factory of this copy of the library. The caller owns the result.
extern "C" [[gnu::visibility("hidden")]] DeviceMemory* MetaroceNewDeviceMemory();

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_DEVICE_MEMORY_H_
