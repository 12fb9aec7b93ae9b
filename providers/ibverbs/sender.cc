#include "providers/ibverbs/sender.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"

namespace metaroce::ibverbs {
namespace {

constexpr size_t kMaxSendDepth = 511;
constexpr size_t kMaxHandles = 16384;
// A request's id has the index of its QP in the top bits, and its number on that QP below.
constexpr int kQpShift = 56;

// Half of what the device allows, which it shares with other programs.
size_t HandleCapacity(const Port& port) {
  return std::clamp<size_t>(port.limits().max_ah / 2, HandleCache::kMaxRequests, kMaxHandles);
}

HandleCache::Make HandleMaker(ibv_pd* domain) {
  return [domain](const Source& source, const Route& route) {
    ibv_ah_attr vector = AddressVector(source, route);
    return Handle(Owned<ibv_ah>(ibv_create_ah(domain, &vector)));
  };
}

}  // namespace

std::byte* Slots::Exchange(std::span<const std::byte> bytes, std::byte* spare) {
  size_t slot = next_;
  if (slot >= array_.size() || array_[slot] != bytes.data()) {
    slot = std::find(array_.begin(), array_.end(), bytes.data()) - array_.begin();
  }
  if (slot == array_.size()) {
    std::memmove(spare, bytes.data(), bytes.size());
    return spare;
  }
  next_ = slot + 1;
  return std::exchange(array_[slot], spare);
}

Sender::Sender(const Port& port, uint32_t listener, std::vector<std::byte*> buffers)
    : port_(port),
      immediate_(ImmediateOf(listener)),
      share_(buffers.size()),
      depth_(std::min<size_t>({share_, kMaxSendDepth, size_t(port.limits().max_qp_wr)})),
      spare_(std::move(buffers)),
      handles_(mutex_, HandleCapacity(port), HandleMaker(port.domain()),
               [this] { PostDeferred(); }) {
  handles_.Reset(port.source());
}

absl::Status Sender::Open(std::span<std::byte> memory, size_t qps) {
  METAROCE_ASSIGN_OR_RETURN(region_, port_.Register(memory, 0));
  // A failure completes every request, and those of a QP that has been restarted may linger.
  METAROCE_ASSIGN_OR_RETURN(cq_, port_.MakeCq(2 * share_, nullptr));
  qps_.resize(qps);
  for (SendQp& qp : qps_) {
    METAROCE_ASSIGN_OR_RETURN(qp.handle, port_.MakeQp(cq_.get(), depth_, 1));
  }
  return absl::OkStatus();
}

void Sender::Send(Time now, std::span<const Datagram> datagrams, Slots& slots) {
  const std::lock_guard hold(mutex_);
  if (!port_.up()) {
    drops_ += datagrams.size();
    return;
  }
  Reap();
  const Route* previous = nullptr;
  HandleCache::Answer answer;
  for (const Datagram& datagram : datagrams) {
    Route route = datagram.route;
    route.entropy %= qps_.size();
    if (previous == nullptr || *previous != datagram.route) {
      const bool reachable = IsListener(port_.source().network, route.peer);
      answer = reachable ? handles_.Find(now, route) : HandleCache::Answer();
      previous = &datagram.route;
    }
    const bool may_defer = answer.worth_waiting && deferred_.size() < share_ / 2 && !spare_.empty();
    if (answer.handle != nullptr ? !HasRoom(route) || spare_.empty() : !may_defer) {
      ++drops_;
      continue;
    }
    std::byte* const buffer = slots.Exchange(datagram.bytes, spare_.back());
    spare_.pop_back();
    Outgoing outgoing = {buffer, static_cast<uint32_t>(datagram.bytes.size()), route,
                         answer.handle};
    if (answer.handle != nullptr) {
      Enqueue(std::move(outgoing));
    } else {
      deferred_.push_back(std::move(outgoing));
    }
  }
  PostChain();
}

// Whether the route's QP has room. If it or the buffers have run out, completions are read first.
bool Sender::HasRoom(const Route& route) {
  const SendQp& qp = qps_[route.entropy];
  if (qp.queue.size() == depth_ || spare_.empty()) {
    PostChain();
    Reap();
  }
  return qp.queue.size() < depth_;
}

void Sender::Enqueue(Outgoing outgoing) {
  if (outgoing.route.entropy != chain_qp_ || chained_ == kMaxChain) PostChain();
  chain_qp_ = outgoing.route.entropy;
  qps_[chain_qp_].queue.Push(std::move(outgoing));
  ++chained_;
}

void Sender::PostChain() {
  const size_t count = std::exchange(chained_, 0);
  if (count == 0) return;
  SendQp& qp = qps_[chain_qp_];
  std::array<ibv_sge, kMaxChain> pieces;
  std::array<ibv_send_wr, kMaxChain> requests;
  for (size_t i = 0; i < count; ++i) {
    const size_t position = qp.queue.size() - count + i;
    const Outgoing& outgoing = qp.queue[position];
    pieces[i] = {reinterpret_cast<uintptr_t>(outgoing.buffer), outgoing.size, region_->lkey};
    ibv_send_wr& request = requests[i] = {};
    request.wr_id = uint64_t{chain_qp_} << kQpShift | (qp.retired + position);
    request.next = i + 1 < count ? &requests[i + 1] : nullptr;
    request.sg_list = &pieces[i];
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = immediate_;
    request.wr.ud = {outgoing.handle.get(), outgoing.route.peer.port, kQkey};
  }
  requests[count - 1].send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  // What went ahead of a refused request is unsignalled, and would never be known to be done.
  if (ibv_post_send(qp.handle.get(), requests.data(), &refused) != 0) Restart(qp);
}

// Every queued request must have been posted.
void Sender::Reap() {
  std::array<ibv_wc, 16> completions;
  for (size_t count = completions.size(); count == completions.size();) {
    count = std::max(0, ibv_poll_cq(cq_.get(), completions.size(), completions.data()));
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      SendQp& qp = qps_[completion.wr_id >> kQpShift];
      const uint64_t number = completion.wr_id & ((uint64_t{1} << kQpShift) - 1);
      if (number < qp.retired) continue;  // From before a restart.
      const bool sent = completion.status == IBV_WC_SUCCESS;
      Retire(qp, number - qp.retired + (sent ? 1 : 0));
      if (!sent) Restart(qp);
    }
  }
}

void Sender::Retire(SendQp& qp, uint64_t count) {
  for (; count > 0; --count, ++qp.retired, qp.queue.Pop()) {
    spare_.push_back(qp.queue.front().buffer);
    qp.queue.front().handle.reset();
  }
}

// One failed send stops a QP; on rxe, a lost route is enough. Should this fail too, the next post
// brings us back here.
void Sender::Restart(SendQp& qp) {
  port_.Restart(qp.handle.get());
  drops_ += qp.queue.size();
  Retire(qp, qp.queue.size());
}

void Sender::PostDeferred() {
  std::erase_if(deferred_, [&](const Outgoing& deferred) {
    HandleCache::Answer answer = handles_.Peek(deferred.route);
    if (answer.handle == nullptr && answer.worth_waiting) return false;
    if (answer.handle != nullptr && HasRoom(deferred.route)) {
      Enqueue({deferred.buffer, deferred.size, deferred.route, std::move(answer.handle)});
    } else {
      ++drops_;
      spare_.push_back(deferred.buffer);
    }
    return true;
  });
  PostChain();
}

void Sender::OnPortChange() {
  const std::lock_guard hold(mutex_);
  // The table of GIDs also changes with addresses that are not ours.
  if (port_.up() && port_.source() == handles_.source()) return;
  handles_.Reset(port_.source());
  PostDeferred();
}

uint64_t Sender::drops() const {
  const std::lock_guard hold(mutex_);
  return drops_;
}

}  // namespace metaroce::ibverbs
