#include "providers/ibverbs/sender.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"

namespace metaroce::ibverbs {
namespace {

constexpr size_t kMaxSendDepth = 511;
constexpr size_t kMaxHandles = 16384;
// A request's id is its lane above its number there.
constexpr int kLaneShift = 56;

// Half of what the device allows, which it shares with other programs.
size_t HandleCapacity(const Port& port) {
  return std::clamp<size_t>(port.limits().max_ah / 2, AddressBook::kMaxRequests, kMaxHandles);
}

AddressBook::Make HandleMaker(ibv_pd* domain) {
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
      book_(mutex_, HandleCapacity(port), HandleMaker(port.domain()), [this] { Unpark(); }) {
  book_.Reset(port.source());
}

absl::Status Sender::Open(std::span<std::byte> memory, size_t qps) {
  METAROCE_ASSIGN_OR_RETURN(region_, port_.Register(memory, 0));
  // A failure completes every request, and those of a QP that has been restarted may linger.
  METAROCE_ASSIGN_OR_RETURN(cq_, port_.MakeCq(2 * share_, nullptr));
  lanes_.resize(qps);
  for (Lane& lane : lanes_) {
    METAROCE_ASSIGN_OR_RETURN(lane.qp, port_.MakeQp(cq_.get(), depth_, 1));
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
  AddressBook::Answer answer;
  for (const Datagram& datagram : datagrams) {
    Route route = datagram.route;
    route.entropy %= lanes_.size();
    if (previous == nullptr || *previous != datagram.route) {
      const bool reachable = IsListener(port_.source().network, route.peer);
      answer = reachable ? book_.Find(now, route) : AddressBook::Answer();
      previous = &datagram.route;
    }
    const bool may_park = answer.worth_waiting && parked_.size() < share_ / 2 && !spare_.empty();
    if (answer.handle != nullptr ? !HasRoom(route) || spare_.empty() : !may_park) {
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
      parked_.push_back(std::move(outgoing));
    }
  }
  PostChain();
}

// Whether its QP has, after a last look for completions if that or the buffers have run out.
bool Sender::HasRoom(const Route& route) {
  const Lane& lane = lanes_[route.entropy];
  if (lane.queue.size() == depth_ || spare_.empty()) {
    PostChain();
    Reap();
  }
  return lane.queue.size() < depth_;
}

void Sender::Enqueue(Outgoing outgoing) {
  if (outgoing.route.entropy != chain_lane_ || chained_ == kMaxChain) PostChain();
  chain_lane_ = outgoing.route.entropy;
  lanes_[chain_lane_].queue.Push(std::move(outgoing));
  ++chained_;
}

void Sender::PostChain() {
  const size_t count = std::exchange(chained_, 0);
  if (count == 0) return;
  Lane& lane = lanes_[chain_lane_];
  std::array<ibv_sge, kMaxChain> pieces;
  std::array<ibv_send_wr, kMaxChain> requests;
  for (size_t i = 0; i < count; ++i) {
    const size_t position = lane.queue.size() - count + i;
    const Outgoing& outgoing = lane.queue[position];
    pieces[i] = {reinterpret_cast<uintptr_t>(outgoing.buffer), outgoing.size, region_->lkey};
    ibv_send_wr& request = requests[i] = {};
    request.wr_id = uint64_t{chain_lane_} << kLaneShift | (lane.retired + position);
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
  if (ibv_post_send(lane.qp.get(), requests.data(), &refused) != 0) Restart(lane);
}

// Nothing may be chained.
void Sender::Reap() {
  std::array<ibv_wc, 16> completions;
  for (size_t count = completions.size(); count == completions.size();) {
    count = std::max(0, ibv_poll_cq(cq_.get(), completions.size(), completions.data()));
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      Lane& lane = lanes_[completion.wr_id >> kLaneShift];
      const uint64_t number = completion.wr_id & ((uint64_t{1} << kLaneShift) - 1);
      if (number < lane.retired) continue;  // From before a restart.
      const bool sent = completion.status == IBV_WC_SUCCESS;
      Retire(lane, number - lane.retired + (sent ? 1 : 0));
      if (!sent) Restart(lane);
    }
  }
}

void Sender::Retire(Lane& lane, uint64_t count) {
  for (; count > 0; --count, ++lane.retired, lane.queue.Pop()) {
    spare_.push_back(lane.queue.front().buffer);
    lane.queue.front().handle.reset();
  }
}

// One failed send stops a QP; on rxe, a lost route is enough. Should this fail too, the next post
// brings us back here.
void Sender::Restart(Lane& lane) {
  port_.Restart(lane.qp.get());
  drops_ += lane.queue.size();
  Retire(lane, lane.queue.size());
}

void Sender::Unpark() {
  std::erase_if(parked_, [&](const Outgoing& parked) {
    AddressBook::Answer answer = book_.Peek(parked.route);
    if (answer.handle == nullptr && answer.worth_waiting) return false;
    if (answer.handle != nullptr && HasRoom(parked.route)) {
      Enqueue({parked.buffer, parked.size, parked.route, std::move(answer.handle)});
    } else {
      ++drops_;
      spare_.push_back(parked.buffer);
    }
    return true;
  });
  PostChain();
}

void Sender::OnPortChange() {
  const std::lock_guard hold(mutex_);
  // The table of GIDs also changes with addresses that are not ours.
  if (port_.up() && port_.source() == book_.source()) return;
  book_.Reset(port_.source());
  Unpark();
}

uint64_t Sender::drops() const {
  const std::lock_guard hold(mutex_);
  return drops_;
}

}  // namespace metaroce::ibverbs
