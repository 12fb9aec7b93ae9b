#include "bench/micro/null_pair.h"

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace metaroce::bench {
namespace {

// About what a step of this much work takes on `udp`.
constexpr Duration kStep = std::chrono::microseconds(50);
constexpr Duration kLeg = std::chrono::microseconds(5);
constexpr size_t kLeastUnderWay = 256;
// On each tag, so that with any number of them a burst can run on into the next message.
constexpr size_t kLeastDepth = 3;

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

NullPair::NullPair(const Shape& shape) : shape_(shape), batch_(kLeastUnderWay) {
  auto [first, second] = OpenNullProviders();
  AddEnd(std::move(first));
  AddEnd(std::move(second));
  std::vector<std::byte>& source = ends_[shape.operation == Operation::kRead ? 1 : 0].memory;
  for (size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(i % 251 + 1);
  for (size_t i = 0; i < shape.qps; ++i) AddQueuePair();

  const size_t tags = ends_[0].tags.size();
  for (size_t i = 0; i < std::max(kLeastDepth * tags, kLeastUnderWay); ++i) {
    PostReceive(i % tags);
    Post(i % tags);
  }
  PostList();
}

void NullPair::AddEnd(std::unique_ptr<Provider> provider) {
  Device device = Device::Open({.progress = Progress::kManual}, {.provider = std::move(provider),
                                                                 .clock = [this] { return now_; },
                                                                 .seed = ends_.size() + 1})
                      .value();
  ProtectionDomain domain = device.CreateProtectionDomain();
  CompletionQueue cq = device.CreateCompletionQueue().value();
  End& end = ends_.emplace_back(End{std::move(device), std::move(domain), std::move(cq)});
  end.memory.resize(shape_.message_bytes);
  const Access access = Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead;
  for (size_t i = 0; i < shape_.regions; ++i) {
    end.regions.push_back(end.domain.Register(end.memory, access).value());
  }
}

void NullPair::AddQueuePair() {
  QueuePair a = ends_[0].domain.CreateQueuePair(ends_[0].cq).value();
  QueuePair b = ends_[1].domain.CreateQueuePair(ends_[1].cq).value();
  Check(a.Connect(b.address()));
  Check(b.Connect(a.address()));
  for (size_t tag = 1; tag < shape_.tags; ++tag) {
    ends_[0].tags.push_back(a.CreateTag(tag, ends_[0].cq).value());
    ends_[1].tags.push_back(b.CreateTag(tag, ends_[1].cq).value());
  }
  ends_[0].tags.push_back(std::move(a));
  ends_[1].tags.push_back(std::move(b));
}

void NullPair::Post(uint64_t tag) {
  if (++next_region_ == shape_.regions) next_region_ = 0;
  const MemoryRegion& local = ends_[0].regions[next_region_];
  const RemoteBuffer remote = ends_[1].regions[next_region_].remote();
  const RequestOptions options = {.id = tag, .more = true};
  ++under_way_;
  if (shape_.lists) {
    if (!list_.empty() && list_.back().options.id != tag) PostList();
    list_.push_back({shape_.operation, local, remote, options});
    return;
  }
  Tag& from = ends_[0].tags[tag];
  Check(shape_.operation == Operation::kWrite  ? from.Write(local, remote, options)
        : shape_.operation == Operation::kRead ? from.Read(local, remote, options)
                                               : from.Send(local, options));
}

void NullPair::PostList() {
  if (!list_.empty()) Check(ends_[0].tags[list_.back().options.id].Post(list_));
  list_.clear();
}

void NullPair::PostReceive(uint64_t tag) {
  if (shape_.operation != Operation::kSend) return;
  Check(ends_[1].tags[tag].Receive(ends_[1].regions[next_region_], {.id = tag}));
}

uint64_t NullPair::Step(bool refill) {
  now_ += kStep;
  for (size_t count = batch_.size(); count == batch_.size();) {
    count = ends_[1].cq.Poll(batch_).value();
    for (size_t i = 0; i < count; ++i) {
      Check(batch_[i].cause);
      PostReceive(batch_[i].id);
    }
  }
  const size_t count = ends_[0].cq.Poll(batch_).value();
  under_way_ -= count;
  for (size_t i = 0; i < count; ++i) {
    Check(batch_[i].cause);
    if (refill) Post(batch_[i].id);
  }
  PostList();
  return count;
}

uint64_t NullPair::Stream(uint64_t messages) {
  uint64_t completed = 0;
  while (completed < messages) completed += Step(/*refill=*/true);
  return completed;
}

void NullPair::Bounce(uint64_t round_trips) {
  for (uint64_t leg = 0; leg < 2 * round_trips; ++leg) {
    End& from = ends_[leg % 2];
    End& to = ends_[1 - leg % 2];
    Check(to.tags[0].Receive(to.regions[0]));
    Check(from.tags[0].Send(from.regions[0]));
    now_ += kLeg;
    const size_t count = to.cq.Poll(batch_).value();
    for (size_t i = 0; i < count; ++i) Check(batch_[i].cause);
  }
}

void NullPair::Drain() {
  while (under_way_ > 0) Step(/*refill=*/false);
}

uint64_t NullPair::resent() const {
  return ends_[0].device.counters().retransmissions + ends_[1].device.counters().retransmissions;
}

uint64_t NullPair::packets() const {
  return ends_[0].device.counters().data_packets_received +
         ends_[1].device.counters().data_packets_received;
}

}  // namespace metaroce::bench
