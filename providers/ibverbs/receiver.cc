#include "providers/ibverbs/receiver.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/status.h"

namespace metaroce::ibverbs {

absl::Status Receiver::Open() {
  METAROCE_ASSIGN_OR_RETURN(region_, port_.Register(buffers_.all(), IBV_ACCESS_LOCAL_WRITE));
  METAROCE_ASSIGN_OR_RETURN(channel_, port_.MakeChannel());
  METAROCE_ASSIGN_OR_RETURN(cq_, port_.MakeCq(depth_ + 1, channel_.get()));
  METAROCE_ASSIGN_OR_RETURN(qp_, port_.MakeQp(cq_.get(), 1, depth_));
  Arm();
  idle_.resize(depth_);
  std::iota(idle_.begin(), idle_.end(), 0);
  PostIdle();
  if (!armed_ || !idle_.empty()) {
    return absl::UnavailableError(port_.name() +
                                  " takes no receives; the kernel's log may say why");
  }
  return absl::OkStatus();
}

bool Receiver::Poll(std::vector<Datagram>& datagrams) {
  if (failed_ && !port_.gone()) Restart();
  if (!idle_.empty()) PostIdle();
  std::array<ibv_wc, kBurst> completions;
  const int count = ibv_poll_cq(cq_.get(), kBurst, completions.data());
  for (int i = 0; i < count; ++i) {
    const ibv_wc& completion = completions[i];
    idle_.push_back(completion.wr_id);
    if (completion.status != IBV_WC_SUCCESS) {
      failed_ = true;
    } else if (auto datagram = Unframe(port_.source(), completion, buffers_[completion.wr_id])) {
      datagram->route.plane = plane_;
      datagrams.push_back(*datagram);
    }
  }
  return count > 0;
}

void Receiver::PostIdle() {
  std::array<ibv_sge, kBurst> pieces;
  std::array<ibv_recv_wr, kBurst> requests;
  while (!idle_.empty()) {
    const size_t count = std::min(idle_.size(), kBurst);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t index = idle_[idle_.size() - 1 - i];
      pieces[i] = {reinterpret_cast<uintptr_t>(buffers_[index].data()), kBufferBytes,
                   region_->lkey};
      requests[i] = {index, i + 1 < count ? &requests[i + 1] : nullptr, &pieces[i], 1};
    }
    ibv_recv_wr* refused = requests.data();
    if (ibv_post_recv(qp_.get(), requests.data(), &refused) != 0) {
      if (refused != nullptr) idle_.resize(idle_.size() - (refused - requests.data()));
      return;
    }
    idle_.resize(idle_.size() - count);
  }
}

// Should it fail, the next poll tries again.
void Receiver::Restart() {
  if (port_.Restart(qp_.get()) != 0) return;
  failed_ = false;
  ibv_wc stale;
  while (ibv_poll_cq(cq_.get(), 1, &stale) > 0) continue;
  idle_.resize(depth_);
  std::iota(idle_.begin(), idle_.end(), 0);
}

void Receiver::ReadEvents() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) return;
  ibv_ack_cq_events(cq, 1);
  armed_ = false;
}

bool Receiver::Arm() {
  if (armed_) return false;
  armed_ = ibv_req_notify_cq(cq_.get(), 0) == 0;
  return true;
}

}  // namespace metaroce::ibverbs
