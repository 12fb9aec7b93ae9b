#include "lib/sim/scenario/footprint.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/units.h"
#include "lib/sim/scenario/ideal.h"

namespace metaroce::scenario {
namespace {

// Measured, with a little to spare. A stream is a QP at each end.
constexpr uint64_t kHostBytes = 42 << 10;
constexpr uint64_t kStreamBytes = 20 << 10;
constexpr uint64_t kStreamBytesPerPlane = 512;
constexpr uint64_t kLinkBytes = 64;
constexpr uint64_t kActionBytes = 128;
// Goodput, queue and ideal, in vectors that grow by doubling.
constexpr uint64_t kSampleBytesPerPlane = 32;

constexpr size_t kMaxQpsOfHost = 65534;
constexpr uint64_t kMaxReserveBytes = 256 << 20;
// More than a process can fill.
constexpr uint64_t kBytesPerNanosecond = 8;

struct Part {
  uint64_t bytes;
  const char* remedy;
};

uint64_t FabricBytes(const Scenario& scenario) {
  const SimOptions& fabric = scenario.fabric;
  const uint64_t links = fabric.planes * (scenario.hosts + scenario.leaves() * fabric.spines);
  return scenario.hosts * kHostBytes + links * kLinkBytes;
}

// The run lasts at least so long.
Duration LeastEnd(const Scenario& scenario, const std::vector<StreamPlan>& plans) {
  const double gbps = scenario.fabric.link_gbps * static_cast<double>(scenario.fabric.planes);
  Duration end = Duration::zero();
  for (const StreamPlan& plan : plans) {
    const Duration on_links(static_cast<Duration::rep>(8 * static_cast<double>(plan.bytes) / gbps));
    end = std::max(end, plan.bytes == 0 ? plan.stop : plan.start + on_links);
  }
  return std::min(end, scenario.limit);
}

// Each change of a rate leaves a record of all the links, for the ideal.
uint64_t FaultBytes(const Scenario& scenario, Duration end) {
  const uint64_t record = (scenario.hosts + scenario.leaves()) * sizeof(PlaneRates);
  uint64_t bytes = record;
  for (const Fault& fault : scenario.faults) {
    const uint64_t edges = fault.duration ? 2 : 1;
    bytes += fault.repeat * edges * kActionBytes;
    if (fault.kind == Fault::Kind::kLoss || fault.kind == Fault::Kind::kPause || fault.at > end) {
      continue;
    }
    const uint64_t begun = fault.repeat == 1 ? 1 : (end - fault.at) / fault.every + 1;
    bytes += std::min<uint64_t>(begun, fault.repeat) * edges * record;
  }
  return bytes;
}

// The first messages of every stream, and the packets that the hosts make of them at once.
uint64_t MessageBytes(const Scenario& scenario, const std::vector<StreamPlan>& plans) {
  uint64_t bytes = 0;
  for (const StreamPlan& plan : plans) {
    bytes +=
        std::min<uint64_t>(kOwnSlots * plan.message_size, plan.bytes > 0 ? plan.bytes : UINT64_MAX);
  }
  const SimOptions& fabric = scenario.fabric;
  const uint64_t bursts = 2 * scenario.hosts * fabric.planes;
  return bytes + std::min(bytes, bursts * fabric.burst * scenario.config.transport.mtu);
}

absl::Status CheckQpsOfHosts(const Scenario& scenario, const std::vector<StreamPlan>& plans) {
  std::vector<size_t> qps(scenario.hosts);
  for (const StreamPlan& plan : plans) {
    ++qps[plan.from];
    ++qps[plan.to];
  }
  const auto most = std::ranges::max_element(qps);
  if (*most <= kMaxQpsOfHost) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("host ", most - qps.begin(), " would have ", *most,
                                                 " QPs, and a device holds at most ", kMaxQpsOfHost,
                                                 "; lower `qps`"));
}

// The slots that the streams could use at once.
uint64_t SlotsWanted(const std::vector<StreamPlan>& plans) {
  uint64_t slots = 0;
  for (const StreamPlan& plan : plans) {
    const uint64_t messages = plan.bytes == 0 ? kDepth : (plan.bytes - 1) / plan.message_size + 1;
    slots += std::clamp<uint64_t>(messages, kOwnSlots, kDepth);
  }
  return slots;
}

}  // namespace

absl::StatusOr<PoolSize> FitRun(const Scenario& scenario, const std::vector<StreamPlan>& plans,
                                const MemoryRoom& room) {
  METAROCE_RETURN_IF_ERROR(CheckQpsOfHosts(scenario, plans));
  size_t slot_bytes = 1;
  for (const StreamPlan& plan : plans) slot_bytes = std::max(slot_bytes, plan.message_size);
  const uint64_t own_slots = kOwnSlots * plans.size();
  if (scenario.memory / slot_bytes < own_slots) {
    return absl::InvalidArgumentError(
        absl::StrCat("`memory` must hold two messages of ", FormatSize(slot_bytes), " for each of ",
                     plans.size(), " QPs; raise it, or lower message_size"));
  }

  const SimOptions& fabric = scenario.fabric;
  const Duration end = LeastEnd(scenario, plans);
  const uint64_t messages = MessageBytes(scenario, plans);
  std::array<Part, 5> parts = {{
      {FabricBytes(scenario), "lower the fabric's `hosts`, `planes` or `spines`"},
      {messages, "lower the traffic's `message_size`, `qps` or hosts"},
      {plans.size() * (kStreamBytes + fabric.planes * kStreamBytesPerPlane),
       "lower the traffic's `qps` or hosts"},
      {FaultBytes(scenario, end), "lower the faults' `repeat`"},
      {end / scenario.sample * fabric.planes * kSampleBytesPerPlane, "raise `sample`"},
  }};
  const std::string what =
      absl::StrCat("a fabric of ", scenario.hosts, " hosts and ", fabric.planes, " planes with ",
                   plans.size(), plans.size() == 1 ? " QP" : " QPs");
  uint64_t spare = UINT64_MAX;
  const auto fit = [&](const MemoryLimit& limit) {
    uint64_t bytes = 0;
    for (const Part& part : parts) bytes += part.bytes;
    spare = std::min(spare, limit.left - bytes);
    return CheckMemory(limit, bytes, what, std::ranges::max(parts, {}, &Part::bytes).remedy);
  };
  METAROCE_RETURN_IF_ERROR(fit(room.resident));
  // Outboxes and slots are mapped whole, however little of them is used.
  parts[0].bytes += scenario.hosts * 2 * fabric.burst * fabric.max_pdu;
  parts[1].bytes = std::max(messages, own_slots * slot_bytes);
  METAROCE_RETURN_IF_ERROR(fit(room.mapped));

  // A message in flight is in the fabric's packets too.
  const uint64_t affordable = own_slots + spare / 2 / slot_bytes;
  return PoolSize{std::min({scenario.memory / slot_bytes, SlotsWanted(plans), affordable}),
                  slot_bytes};
}

MemoryWatch::MemoryWatch(std::function<MemoryRoom()> read)
    : read_(std::move(read)),
      left_(read_().tightest().left),
      reserve_(std::min(left_ / 8, kMaxReserveBytes)) {}

bool MemoryWatch::Look() {
  if (Now() < next_read_) return false;
  const MemoryLimit limit = read_().tightest();
  const uint64_t before = std::exchange(left_, limit.left);
  const uint64_t above = left_ - std::min(left_, reserve_);
  next_read_ = Now() + Duration((above + reserve_ / 2) / kBytesPerNanosecond);
  if (above > 0 || left_ >= before) return false;
  status_ = absl::ResourceExhaustedError(
      absl::StrCat("the run has used up the memory within ", limit.name,
                   "; lower `memory`, the fabric's `hosts` or `buffer`, the traffic's `qps` or the "
                   "faults' `repeat`, or raise `sample`"));
  return true;
}

}  // namespace metaroce::scenario
