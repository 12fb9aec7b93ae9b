#include "lib/core/shard.h"

#include <utility>

#include "base/add_counters.h"
#include "base/status.h"

namespace metaroce::internal {

Shard::Shard(const DeviceState& device, const Config& config, std::unique_ptr<Provider> provider,
             std::unique_ptr<DeviceMemory> memory, std::function<Time()> clock,
             const transport::EngineEnvironment& environment)
    : index_(environment.shard),
      instance_(provider->info().instance),
      memory_(std::move(memory)),
      lock_(device, memory_.get()),
      driver_(std::move(provider), config, std::move(clock), environment) {}

absl::Status Shard::StartThread() {
  METAROCE_ASSIGN_OR_RETURN(thread_, ProgressThread::Start(driver_, lock_));
  return absl::OkStatus();
}

// The object stays, because the thread of another shard may still call Deliver().
void Shard::StopThread() {
  if (thread_ != nullptr) thread_->Stop();
}

void Shard::AddCountersTo(Counters& total) {
  AddCounters(engine().counters(), total);
  driver_.provider().AddCounters(total);
  total.receive_overflows += driver_.inbox().drops();
}

}  // namespace metaroce::internal
