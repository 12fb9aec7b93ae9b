#include "tests/fuzz/arena.h"

#include <cstring>

#include "tests/fuzz/target.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

namespace metaroce::fuzz {
namespace {

constexpr size_t kGuardBytes = 512;
constexpr size_t kAreaBytes = Arena::kRegionBytes + 2 * kGuardBytes;

constexpr Access kEverything = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead |
                               Access::kRemoteAtomic | Access::kRemoteInvalidate;
constexpr std::array<Access, Arena::kKinds> kAccess = {
    kEverything,         Access::kLocalWrite | Access::kRemoteWrite,
    Access::kRemoteRead, Access::kLocalWrite | Access::kRemoteAtomic,
    Access::kLocalWrite, kEverything};

bool PeerMayChange(size_t kind) {
  return kind == Arena::kOpen || kind == Arena::kWritable || kind == Arena::kAtomic;
}

}  // namespace

Arena::Arena(ProtectionDomain& domain, ProtectionDomain& other_domain)
    : domain_(domain), other_domain_(other_domain) {
  for (uint8_t kind = 0; kind < kKinds; ++kind) {
    Area& area = areas_[kind];
    area.bytes.resize(kAreaBytes);
    std::memset(area.bytes.data(), 0xa0 + kind, kAreaBytes);
    area.before = area.bytes;
    area.loans.resize(kAreaBytes);
    Toggle(static_cast<Kind>(kind));
  }
}

Arena::~Arena() {
  for (uint8_t kind = 0; kind < kKinds; ++kind) {
    if (!areas_[kind].region) Toggle(static_cast<Kind>(kind));
  }
  Check();
}

void Arena::Toggle(Kind kind) {
  Area& area = areas_[kind];
  if (area.region) {
    Check();
    area.region.reset();
    // Not even a read may touch it now.
    ASAN_POISON_MEMORY_REGION(area.bytes.data(), kAreaBytes);
    return;
  }
  ASAN_UNPOISON_MEMORY_REGION(area.bytes.data(), kAreaBytes);
  FUZZ_CHECK(area.bytes == area.before);
  ProtectionDomain& domain = kind == kForeign ? other_domain_ : domain_;
  area.region = domain.Register(&area.bytes[kGuardBytes], kRegionBytes, kAccess[kind]).value();
  area.local = area.region->local();
  area.remote = area.region->remote();
}

void Arena::Lend(std::span<const LocalBuffer> buffers, int change) {
  for (const LocalBuffer& buffer : buffers) {
    for (Area& area : areas_) {
      const size_t offset = reinterpret_cast<uintptr_t>(buffer.data) - area.remote.address;
      if (offset >= kRegionBytes) continue;
      FUZZ_CHECK(offset + buffer.size <= kRegionBytes);
      for (uint16_t& loans : std::span(area.loans).subspan(kGuardBytes + offset, buffer.size)) {
        loans += change;
      }
    }
  }
}

void Arena::Check() {
  for (size_t kind = 0; kind < kKinds; ++kind) {
    Area& area = areas_[kind];
    if (!area.region || std::memcmp(area.bytes.data(), area.before.data(), kAreaBytes) == 0)
      continue;
    for (const size_t guard : {size_t{0}, kGuardBytes + kRegionBytes}) {
      FUZZ_CHECK(std::memcmp(&area.bytes[guard], &area.before[guard], kGuardBytes) == 0);
    }
    for (size_t i = kGuardBytes; !PeerMayChange(kind) && i < kGuardBytes + kRegionBytes; ++i) {
      FUZZ_CHECK(area.bytes[i] == area.before[i] || area.loans[i] > 0);
    }
    area.before = area.bytes;
  }
}

}  // namespace metaroce::fuzz
