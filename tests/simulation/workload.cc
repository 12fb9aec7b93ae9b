#include "tests/simulation/workload.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/simulation/host.h"
#include "tests/simulation/network_faults.h"
#include "tests/simulation/overlaps.h"
#include "tests/simulation/pair.h"
#include "tests/simulation/port_faults.h"
#include "tests/simulation/shared_region.h"

namespace metaroce::simulation {
namespace {

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Far shorter than a QP's timeout, which nothing here should have to wait for.
constexpr Duration kStall = 10s;
// Where closed ports are reported, and with room for heavy loss.
constexpr Duration kTimeToNoticeDeath = 4s;

class Workload {
 public:
  Workload(uint64_t seed, bool psp, bool tracing);

  Outcome Run();

 private:
  bool winding_up() const {
    return plan_.until_fsn_wraps && world_.checker.totals().fsn_wraps == 0;
  }
  void Work();
  bool Act();
  bool PostRequest();
  void MakeTrouble(Pair& pair, size_t side, size_t tag);
  void Restart(Host& host);
  void BeginAbsence();
  bool Observe();
  bool Wait(Duration duration);
  std::string Awaited();
  void RequireAllPlanes();
  void Finish();

  World world_;
  const WorkPlan& plan_;
  Dice& dice_;
  std::deque<Host> hosts_;
  std::optional<NetworkFaults> faults_;
  PortFaults port_faults_{world_, hosts_};
  std::deque<Pair> pairs_;
  std::optional<Overlaps> overlaps_;
  std::optional<SharedRegion> shared_region_;
  uint32_t requests_left_;
  Time absent_until_ = {};
  Time shared_queues_starved_until_ = {};
};

Workload::Workload(uint64_t seed, bool psp, bool tracing)
    : world_(seed, psp, tracing),
      plan_(world_.scenario.work),
      dice_(world_.dice),
      requests_left_(plan_.requests) {
  const Scenario& scenario = world_.scenario;
  if (tracing) world_.journal.Trace(scenario.ToString());
  while (hosts_.size() < scenario.hosts) {
    hosts_.emplace_back(world_.network, hosts_.size(), scenario, world_.journal, world_.tally,
                        dice_.Next());
  }
  faults_.emplace(world_.network, scenario, world_.checker, world_.journal, dice_.Next());
  for (Host& host : hosts_) faults_->SetPlanes(host.number(), host.device().endpoints());
  while (pairs_.size() < scenario.pairs.size()) {
    pairs_.emplace_back(world_, pairs_.size(), hosts_, *faults_);
  }
  if (plan_.overlapping_requests > 0) overlaps_.emplace(world_, scenario.pairs[0], hosts_);
  if (plan_.shared_region) shared_region_.emplace(world_, scenario.pairs[0], hosts_);
}

Outcome Workload::Run() {
  const AbsencePlan& absence = world_.scenario.absence;
  if (absence.kind != AbsencePlan::Kind::kNone && absence.after_requests == 0) {
    Act();
    world_.network.RunFor(absence.after);
    BeginAbsence();
  }
  Work();
  RequireAllPlanes();
  if (!world_.journal.failed()) Finish();
  return {world_.journal.failure(), world_.tally, world_.checker.totals()};
}

void Workload::Work() {
  SimNetwork& network = world_.network;
  Time last_progress = network.now();
  while (!world_.journal.failed()) {
    // A run is not stalled if its programs await nothing and happen to post nothing.
    const bool at_leisure = Awaited().empty();
    if (at_leisure && requests_left_ == 0) return;
    if (Act() || at_leisure) last_progress = network.now();
    // The longer nothing happens, the less often the programs look for something to do.
    const Time now = network.now();
    if (now >= absent_until_) last_progress = std::max(last_progress, absent_until_);
    const Duration idle = now - last_progress;
    const Duration rest = idle / 2 + dice_.Spread(plan_.pace / 8, plan_.pace);
    if (Wait(now < absent_until_ ? std::min(rest, absent_until_ - now) : rest)) {
      last_progress = network.now();
    } else if (idle > kStall && now >= absent_until_) {
      world_.journal.Fail("stalled: " + Awaited());
    }
  }
}

// Returns whether the programs did anything.
bool Workload::Act() {
  bool acted = port_faults_.EndThoseDue();
  for (Host& host : hosts_) {
    if (host.paused()) {
      host.ResumeIfDue();
      acted = acted || !host.paused();
    }
    if (host.paused()) continue;
    host.CollectEvents();
    if (world_.network.now() >= shared_queues_starved_until_) host.PostSharedReceives(dice_);
  }
  for (Pair& pair : pairs_) {
    if (pair.Advance()) acted = true;
    if (pair.PostReceives()) acted = true;
    if (requests_left_ == 0) pair.PostLastRequests();
  }
  if (overlaps_ && overlaps_->Act()) acted = true;
  if (shared_region_ && shared_region_->Act()) acted = true;
  if (world_.scenario.absence.kind == AbsencePlan::Kind::kIdle &&
      world_.network.now() < absent_until_) {
    return acted;
  }
  for (uint64_t tries = dice_.Between(1, plan_.most_at_once); tries > 0; --tries) {
    if (requests_left_ > 0 && PostRequest()) acted = true;
  }
  return acted;
}

bool Workload::PostRequest() {
  Pair& pair = pairs_[dice_.Below(pairs_.size())];
  // A wrap comes soonest if one direction has most of the packets.
  const size_t side = dice_.Chance(winding_up() ? 0.004 : 0.5) ? 1 : 0;
  const size_t tag = dice_.Below(pair.tags());
  if (!pair.PostRequest(side, tag, !winding_up())) return false;
  if (winding_up()) return true;
  --requests_left_;
  MakeTrouble(pair, side, tag);
  return true;
}

void Workload::MakeTrouble(Pair& pair, size_t side, size_t tag) {
  const Time now = world_.network.now();
  if (dice_.Chance(plan_.ping)) pair.Ping(side, tag);
  if (dice_.Chance(plan_.port_fault)) port_faults_.Begin();
  if (dice_.Chance(plan_.reset)) pair.BeginReset();
  if (dice_.Chance(plan_.mishap)) pair.CauseMishap(side, tag);
  if (dice_.Chance(plan_.report)) pair.end(side).Report();
  if (dice_.Chance(plan_.adjust)) pair.end(side).Adjust();
  if (dice_.Chance(plan_.restart)) Restart(hosts_[dice_.Below(hosts_.size())]);
  if (dice_.Chance(plan_.late_receives)) {
    const Time until = now + dice_.Spread(10us, 3ms);
    pair.Starve(side, tag, until);
    if (dice_.Chance(0.3)) shared_queues_starved_until_ = until;
  }
  if (dice_.Chance(plan_.pause)) {
    Host& host = hosts_[dice_.Below(hosts_.size())];
    const Duration longest = dice_.Chance(0.1) ? 300ms : 3ms;
    if (!host.paused()) host.PauseUntil(now + dice_.Spread(10us, longest));
  }
  if (plan_.requests - requests_left_ == world_.scenario.absence.after_requests) BeginAbsence();
}

void Workload::Restart(Host& host) {
  if (host.paused() || world_.network.now() < absent_until_) return;
  ++world_.tally.restarts;
  // A process that is killed sends nothing as it ends.
  faults_->SetMuted(host.number(), dice_.Chance(0.7));
  std::vector<const QueuePair*> bereft;
  for (Pair& pair : pairs_) {
    if (const QueuePair* peer = pair.OnProcessEnding(host)) bereft.push_back(peer);
  }
  host.Stop(dice_, world_.graveyard);
  faults_->SetMuted(host.number(), false);
  SimNetwork& network = world_.network;
  network.RunFor(dice_.Spread(1us, 5ms));
  const auto noticed = [&] {
    return std::ranges::none_of(bereft, [](const QueuePair* qp) { return qp->error().ok(); });
  };
  if (world_.scenario.network.reports_closed_ports && !port_faults_.any() && dice_.Chance(0.1) &&
      !network.RunUntil(noticed, kTimeToNoticeDeath)) {
    world_.journal.Fail("a QP has not noticed that its peer's process has ended");
  }
  host.Restart();
  host.PauseUntil(network.now() + dice_.Spread(Duration::zero(), 1ms));
}

void Workload::BeginAbsence() {
  const AbsencePlan& plan = world_.scenario.absence;
  if (plan.kind == AbsencePlan::Kind::kNone) return;
  absent_until_ = world_.network.now() + plan.length;
  const size_t host = world_.scenario.pairs[0].ends[dice_.Below(2)].host;
  world_.journal.Trace(
      absl::StrFormat("host %d is absent, in manner %d", host, static_cast<int>(plan.kind)));
  if (plan.kind == AbsencePlan::Kind::kPaused) hosts_[host].PauseUntil(absent_until_);
  if (plan.kind == AbsencePlan::Kind::kCutOff) faults_->CutOff(host, absent_until_);
}

// Returns whether anything completed.
bool Workload::Observe() {
  for (Pair& pair : pairs_) pair.Watch();
  size_t completions = 0;
  for (Host& host : hosts_) {
    if (!host.paused()) completions += host.Collect();
  }
  if (overlaps_) completions += overlaps_->Collect();
  if (shared_region_) completions += shared_region_->Collect();
  return completions > 0;
}

// Likewise. It may return early if so.
bool Workload::Wait(Duration duration) {
  Journal& journal = world_.journal;
  const bool early = world_.network.RunUntil(
      [&] { return journal.failed() || (plan_.polls_eagerly && Observe()); }, duration);
  return early || Observe();
}

std::string Workload::Awaited() {
  for (Pair& pair : pairs_) {
    if (std::string awaited = pair.Awaited(); !awaited.empty()) return awaited;
  }
  if (overlaps_ && !overlaps_->done()) return "overlapping requests are pending";
  if (shared_region_ && !shared_region_->done()) return "the shared region is still in use";
  if (world_.network.now() < absent_until_) return "a host is absent";
  if (port_faults_.any()) return "a port is out of service";
  const auto paused = [](const Host& host) { return host.paused(); };
  return std::any_of(hosts_.begin(), hosts_.end(), paused) ? "a host is paused" : "";
}

// Whatever has happened, a little traffic on a sound network must bring every plane back.
void Workload::RequireAllPlanes() {
  faults_->Calm();
  const Time limit = world_.network.now() + kStall;
  for (Duration rest = 1ms; !world_.journal.failed(); rest = std::min<Duration>(2 * rest, 200ms)) {
    std::string lack;
    for (Pair& pair : pairs_) lack += pair.PostWherePathsLack();
    if (lack.empty()) return;
    if (world_.network.now() > limit) return world_.journal.Fail(lack);
    Work();
    world_.network.RunFor(rest);
  }
}

// Let delayed packets arrive, in case they do harm, and let whatever is still retrying give up.
void Workload::Finish() {
  const bool ever_quiet = !world_.scenario.has_keepalive();
  world_.network.RunUntil([&] { return world_.journal.failed(); },
                          ever_quiet ? Duration(60s) : 50ms);
  if (ever_quiet) {
    const uint64_t packets = world_.checker.totals().packets;
    world_.network.RunFor(1s);
    if (world_.checker.totals().packets != packets) world_.journal.Fail("idle hosts keep sending");
  }
  Observe();
  for (Host& host : hosts_) host.CollectEvents();
  for (Pair& pair : pairs_) pair.Close();
  for (Host& host : hosts_) host.CloseSharedQueue(dice_, world_.graveyard);
  world_.graveyard.Clear();
}

}  // namespace

Outcome RunSeed(uint64_t seed, bool psp, bool tracing) {
  return Workload(seed, psp, tracing).Run();
}

}  // namespace metaroce::simulation
