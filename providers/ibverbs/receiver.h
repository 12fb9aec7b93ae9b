#ifndef METAROCE_PROVIDERS_IBVERBS_RECEIVER_H_
#define METAROCE_PROVIDERS_IBVERBS_RECEIVER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/provider.h"
#include "providers/ibverbs/buffers.h"
#include "providers/ibverbs/objects.h"
#include "providers/ibverbs/port.h"

namespace metaroce::ibverbs {

// The QP at which one plane listens. It never sends, so no failed send can stop it.
class Receiver {
 public:
  static constexpr size_t kBurst = 32;
  // Whatever our MTU, since on some devices a longer datagram would put the QP in error.
  static constexpr size_t kBufferBytes = kGrhBytes + kLargestMtu;

  Receiver(const Port& port, uint8_t plane, size_t depth)
      : port_(port), plane_(plane), depth_(depth), buffers_(depth, kBufferBytes) {}
  absl::Status Open();

  uint32_t qp_number() const { return qp_->qp_num; }
  size_t depth() const { return depth_; }

  // Takes back the buffers of the last call, and appends a burst. Returns whether anything had
  // arrived, even if none of it was ours.
  bool Poll(std::vector<Datagram>& datagrams);

  // After Arm(), the next arrival makes this readable until ReadEvents().
  int event_fd() const { return channel_->fd; }
  void ReadEvents();
  // Returns false if it was armed already. Otherwise what came before raises no event.
  bool Arm();

 private:
  void PostIdle();
  void Restart();

  const Port& port_;
  uint8_t plane_;
  size_t depth_;
  Buffers buffers_;
  Owned<ibv_mr> region_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> cq_;
  Owned<ibv_qp> qp_;
  std::vector<uint32_t> idle_;  // Buffers that are not posted.
  bool armed_ = false;
  bool failed_ = false;
};

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_RECEIVER_H_
