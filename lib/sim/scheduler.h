#ifndef METAROCE_LIB_SIM_SCHEDULER_H_
#define METAROCE_LIB_SIM_SCHEDULER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "metaroce/time.h"
#include "providers/sim/fabric.h"

namespace metaroce::sim {

// Moves a fabric's clock from event to event, and drives only the hosts that have something to do.
class Scheduler {
 public:
  // Does a host's work, and returns when it next needs a call. A time that has come means "again".
  using Driver = std::function<Time()>;

  explicit Scheduler(Fabric& fabric) : fabric_(fabric) {}

  void SetDriver(size_t host, Driver driver);
  // As SimNetwork::SetProgram().
  void SetProgram(size_t host, std::function<void()> program);

  // As SimNetwork::RunUntil().
  bool RunUntil(const std::function<bool()>& done, Duration limit);

 private:
  struct Host {
    Driver driver;
    std::shared_ptr<std::function<void()>> program;
    Time deadline = kNever;
    uint32_t calls_in_a_row = 0;
  };

  void Step(Time end);
  void DriveWoken();
  void Drive(size_t host);
  void SetDeadline(size_t host, Time deadline);
  Time next_deadline() const { return deadlines_.empty() ? kNever : deadlines_.begin()->first; }

  Fabric& fabric_;
  std::deque<Host> hosts_;  // A tap may add one while another is being driven.
  std::set<std::pair<Time, size_t>> deadlines_;
  std::vector<size_t> woken_;
};

}  // namespace metaroce::sim

#endif  // METAROCE_LIB_SIM_SCHEDULER_H_
