#ifndef METAROCE_TESTS_SIMULATION_PORT_FAULTS_H_
#define METAROCE_TESTS_SIMULATION_PORT_FAULTS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "tests/simulation/host.h"
#include "tests/simulation/world.h"

namespace metaroce::simulation {

// Takes ports out of service, each for far less than a QP's timeout. They may be all there are.
class PortFaults {
 public:
  PortFaults(World& world, std::deque<Host>& hosts) : world_(world), hosts_(hosts) {}

  bool any() const { return !faults_.empty(); }

  void Begin();
  // Returns whether one was due.
  bool EndThoseDue();

 private:
  enum class Kind : uint8_t { kNoCarrier, kSilent, kDrained };

  struct Fault {
    Kind kind = Kind::kNoCarrier;
    size_t host = 0;
    size_t plane = 0;
    Time until = {};
  };

  // Returns false if it has to wait for a paused program.
  bool Set(const Fault& fault, bool on);

  World& world_;
  std::deque<Host>& hosts_;
  std::vector<Fault> faults_;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_PORT_FAULTS_H_
