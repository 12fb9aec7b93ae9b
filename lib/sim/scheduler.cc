#include "lib/sim/scheduler.h"

#include <algorithm>
#include <chrono>

namespace metaroce::sim {
namespace {

// Work takes no virtual time, so a host that always asks for another call would stop the clock and
// no limit would ever pass. Beyond this many calls in a row, each takes a little time.
constexpr uint32_t kFreeCalls = 4096;
constexpr Duration kCostOfCall = std::chrono::microseconds(1);

}  // namespace

void Scheduler::SetDriver(size_t host, Driver driver) {
  if (host >= hosts_.size()) hosts_.resize(host + 1);
  hosts_[host].driver = std::move(driver);
  fabric_.Wake(host);
}

void Scheduler::SetProgram(size_t host, std::function<void()> program) {
  if (host >= hosts_.size()) hosts_.resize(host + 1);
  hosts_[host].program =
      program ? std::make_shared<std::function<void()>>(std::move(program)) : nullptr;
}

bool Scheduler::RunUntil(const std::function<bool()>& done, Duration limit) {
  // Even an endless run must leave the clock where a timeout can be added to it.
  const Duration longest = (kNever - std::max(fabric_.now(), Time())) / 2;
  const Time end = fabric_.now() + std::clamp(limit, Duration::zero(), longest);

  // Between runs the caller may have given any host work that the fabric does not know of.
  for (size_t host = 0; host < hosts_.size(); ++host) fabric_.Wake(host);
  DriveWoken();
  while (!done()) {
    if (fabric_.now() >= end && next_deadline() > fabric_.now()) return false;
    Step(end);
  }
  return true;
}

void Scheduler::Step(Time end) {
  // Hosts that `done` called into have new deadlines. Asking for those cannot be a step of its own,
  // or a `done` that polls would hold the clock still.
  DriveWoken();
  fabric_.Advance(std::min(end, next_deadline()));
  for (const auto& [deadline, host] : deadlines_) {
    if (deadline > fabric_.now()) break;
    fabric_.Wake(host);
  }
  DriveWoken();
}

void Scheduler::DriveWoken() {
  fabric_.TakeWoken(woken_);
  for (const size_t host : woken_) Drive(host);
}

void Scheduler::Drive(size_t host) {
  if (host >= hosts_.size() || !hosts_[host].driver) return;
  if (fabric_.paused(host)) {
    SetDeadline(host, kNever);
    return;
  }
  Host& driven = hosts_[host];
  if (const auto program = driven.program) (*program)();  // It may replace itself.
  Time deadline = driven.driver();
  fabric_.Settle(host);
  const Time now = fabric_.now();
  if (deadline > now && !fabric_.CanReceive(host)) {
    driven.calls_in_a_row = 0;
  } else if (driven.calls_in_a_row < kFreeCalls) {
    ++driven.calls_in_a_row;
    deadline = now;
  } else {
    deadline = now + kCostOfCall;
  }
  SetDeadline(host, deadline);
}

void Scheduler::SetDeadline(size_t host, Time deadline) {
  const Time old = std::exchange(hosts_[host].deadline, deadline);
  if (deadline == old) return;
  // Every host that ever had a deadline keeps its node, so that this allocates nothing.
  auto node = deadlines_.extract({old, host});
  if (node.empty()) {
    deadlines_.emplace(deadline, host);
    return;
  }
  node.value().first = deadline;
  deadlines_.insert(std::move(node));
}

}  // namespace metaroce::sim
