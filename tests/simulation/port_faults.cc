#include "tests/simulation/port_faults.h"

#include <chrono>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

void PortFaults::Begin() {
  using std::chrono::microseconds;
  Dice& dice = world_.dice;
  const Duration longest = microseconds(dice.Chance(0.1) ? 200'000 : 5000);
  const Fault fault = {dice.OneOf({Kind::kNoCarrier, Kind::kSilent, Kind::kDrained}),
                       dice.Below(hosts_.size()), dice.Below(world_.scenario.network.planes),
                       world_.network.now() + dice.Spread(microseconds(1), longest)};
  if (fault.kind == Kind::kNoCarrier && !world_.scenario.work.carrier_loss) return;
  if (Set(fault, true)) faults_.push_back(fault);
}

bool PortFaults::EndThoseDue() {
  return std::erase_if(faults_, [&](const Fault& fault) {
           return world_.network.now() >= fault.until && Set(fault, false);
         }) > 0;
}

bool PortFaults::Set(const Fault& fault, bool on) {
  Journal& journal = world_.journal;
  Host& host = hosts_[fault.host];
  if (fault.kind == Kind::kDrained && host.paused()) return false;
  const SimLinks link = {.plane = fault.plane, .tier = SimTier::kHost, .host = fault.host};
  const auto trace = [&](const char* state) {
    journal.Trace(absl::StrFormat("host %d, plane %d: %s%s", fault.host, fault.plane,
                                  on ? "" : "no longer ", state));
  };
  switch (fault.kind) {
    case Kind::kNoCarrier:
      trace("without a carrier");
      journal.ExpectOk(world_.network.ChangeLinks(link, {.carrier = !on}));
      break;
    case Kind::kSilent:
      trace("silent");
      journal.ExpectOk(world_.network.ChangeLinks(link, {.silent = on}));
      break;
    case Kind::kDrained: {
      trace("drained");
      Device& device = host.device();
      const absl::Status status = on ? device.Drain(fault.plane) : device.Restore(fault.plane);
      if (on && status.ok() && host.shards() > 1) world_.tally.Count(ShardCase::kDrained);
      // It refuses the last plane in service.
      if (!on || !absl::IsFailedPrecondition(status)) journal.ExpectOk(status);
    }
  }
  return true;
}

}  // namespace metaroce::simulation
