#include "lib/core/shards.h"

#include <algorithm>
#include <utility>

#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::internal {

// A further shard's provider and memory depend on the first's.
Shards::~Shards() {
  for (const auto& shard : all()) shard->StopThread();
  for (size_t i = count_; i-- > 0;) shards_[i].reset();
}

absl::Status Shards::Open(uint32_t limit) {
  limit_ = limit;
  return Add();
}

absl::Status Shards::Add() {
  const size_t index = count_;
  if (index == limit_) return absl::ResourceExhaustedError("the device has all its shards");
  METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Shard> shard, make_(index));
  for (size_t plane = 0; plane < kMaxPlanes; ++plane) {
    if ((drained_ & transport::PortBit(plane)) == 0) continue;
    shard->engine().SetDrained(shard->driver().Now(), plane, true);
  }
  if (with_threads_) METAROCE_RETURN_IF_ERROR(shard->StartThread());
  shards_[index] = std::move(shard);
  count_.store(index + 1, std::memory_order_release);
  return absl::OkStatus();
}

bool Shards::TryToAdd() {
  const absl::Status status = Add();
  if (DescriptorErrno(status) != 0 && !std::exchange(warned_, true)) {
    WarnIfOutOfDescriptors(status, "the device goes on with fewer shards");
  }
  return status.ok();
}

Shard* Shards::WithInstance(uint8_t instance) const {
  for (const auto& shard : all()) {
    if (shard->instance() == instance) return shard.get();
  }
  return nullptr;
}

Shard& Shards::Numbered(uint32_t number) {
  Shard*& shard = numbered_[number % limit_];
  if (shard == nullptr) {
    if (numbers_used_ == count_) TryToAdd();
    shard = shards_[numbers_used_++ % count_].get();
  }
  return *shard;
}

Shard& Shards::LeastUsed() {
  const auto queues = [](const std::unique_ptr<Shard>& shard) { return shard->queues().load(); };
  Shard& least = **std::ranges::min_element(all(), {}, queues);
  return least.queues() > 0 && TryToAdd() ? *all().back() : least;
}

absl::Status Shards::SetDrained(size_t plane, bool drained, Locker lock) {
  METAROCE_RETURN_IF_ERROR(lock(lock_));
  const std::lock_guard hold_all(lock_, std::adopt_lock);
  for (const auto& shard : all()) {
    METAROCE_RETURN_IF_ERROR(lock(shard->lock()));
    const std::lock_guard hold(shard->lock(), std::adopt_lock);
    // Shards learn of a link's change at different times, so the first decides for all.
    if (shard->index() == 0)
      METAROCE_RETURN_IF_ERROR(shard->engine().ports().CheckDrain(plane, drained));
    shard->engine().SetDrained(shard->driver().Now(), plane, drained);
    shard->FinishCall(/*transmit=*/false);
    drained_ = shard->engine().ports().drained();
  }
  return absl::OkStatus();
}

}  // namespace metaroce::internal
