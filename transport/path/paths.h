#ifndef METAROCE_TRANSPORT_PATH_PATHS_H_
#define METAROCE_TRANSPORT_PATH_PATHS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "transport/path/entropy.h"

namespace metaroce::transport {

// Steers the outbound flows of one QP: each has a plane and an entropy value, and either may change
// while the flow goes on (§7.1, §7.5).
class Paths {
 public:
  // `peer` has one endpoint for each plane in use. Flow 0 starts on plane `base` modulo their
  // number, and the others count upward (§7.5.3).
  Paths(std::span<const Endpoint> peer, uint32_t base, uint8_t traffic_class,
        EntropyCounter& entropy);

  uint32_t planes() const { return peer_.size(); }

  Route RouteOf(uint32_t flow) {
    if (flow >= flows_.size()) AddFlowsThrough(flow);
    const Steering& steering = flows_[flow];
    return {peer_[steering.plane], steering.entropy, steering.plane, traffic_class_};
  }

  // The rest take a flow that RouteOf() has seen.

  void ChangeEntropy(uint32_t flow);

  // Moves a flow off a plane that has stopped answering (§4.8). There must be another.
  void ChangePlane(uint32_t flow, Time now);

  // `echoed` is when the packet was sent that drew the ack. A flow that was moved goes home if the
  // old plane proves to have been only slow, and otherwise tries it again after a while.
  void OnAck(uint32_t flow, Time echoed, Time now) {
    if (flows_[flow].plane != HomeOf(flow)) ConsiderGoingHome(flow, echoed, now);
    last_answered_ = flows_[flow].plane;
  }

 private:
  struct Steering {
    Time left_home = {};
    uint16_t entropy = 0;
    uint8_t plane = 0;
  };

  uint8_t HomeOf(uint32_t flow) const { return (base_ + flow) % planes(); }
  void AddFlowsThrough(uint32_t flow);
  void ConsiderGoingHome(uint32_t flow, Time echoed, Time now);
  void Steer(uint32_t flow, uint8_t plane);
  uint16_t FreshEntropy(uint8_t plane);

  std::vector<Endpoint> peer_;
  std::vector<Steering> flows_;
  EntropyCounter& entropy_;
  uint32_t base_;
  uint8_t traffic_class_;
  uint8_t last_answered_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_PATHS_H_
