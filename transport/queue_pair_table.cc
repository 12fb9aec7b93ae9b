#include "transport/queue_pair_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::transport {
namespace {

// Verbs give QP numbers 0 and 1 meanings of their own.
constexpr uint32_t kFirstQpIndex = 2;
constexpr size_t kMaxQps = (1 << 16) - kFirstQpIndex;
constexpr uint32_t kNumberMask = 0xffffff;

// The limit on lingering QPs is the most that have been open at once, since a program may close
// them all together, but never less than this.
constexpr size_t kMayAlwaysLinger = 256;

}  // namespace

QueuePairTable::QueuePairTable(uint8_t instance, uint64_t random)
    : prefix_(uint32_t{instance} << 16), serial_(static_cast<uint32_t>(random)) {}

uint32_t QueuePairTable::NextWireNumber() {
  while (true) {
    const uint32_t generation = serial_ >> 16 & 0xff;
    const uint32_t index = serial_++ & 0xffff;
    const uint32_t wire_number = generation << 24 | prefix_ | index;
    if (generation > 0 && index >= kFirstQpIndex && Find(wire_number) == nullptr)
      return wire_number;
  }
}

bool QueuePairTable::IsFull() const { return by_number_.size() + reserved_.size() >= kMaxQps; }

absl::StatusOr<QpNumbers> QueuePairTable::Draw(std::optional<uint32_t> number) {
  if (number) {
    if ((*number & ~0xffffU) != prefix_ || (*number & 0xffff) < kFirstQpIndex) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%#x is not a QP number of this device", *number));
    }
    const QueuePairSlot* const qp = Find(*number);
    if ((qp != nullptr && !qp->connection_.closed()) || reserved_.contains(*number)) {
      return absl::AlreadyExistsError(
          absl::StrFormat("QP %#x still exists; destroy all its tags first", *number));
    }
    return QpNumbers{*number, NextWireNumber()};
  }
  if (IsFull()) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("a device holds at most %d queue pairs; open another device", kMaxQps));
  }
  while (true) {
    const uint32_t wire_number = NextWireNumber();
    const uint32_t its_number = wire_number & kNumberMask;
    if (Find(its_number) == nullptr && !reserved_.contains(its_number))
      return QpNumbers{its_number, wire_number};
  }
}

QueuePairSlot& QueuePairTable::Add(std::unique_ptr<QueuePairSlot> qp) {
  QueuePairSlot& added = *qp;
  const QpNumbers numbers = added.connection_.context().ours;
  by_number_[numbers.number] = &added;
  by_wire_number_[numbers.wire_number] = std::move(qp);
  most_open_ = std::max(most_open_, by_wire_number_.size() - lingering_count_);
  return added;
}

void QueuePairTable::Linger(QueuePairSlot& qp) {
  lingering_.Push(qp.lingering_);
  ++lingering_count_;
}

QueuePairSlot* QueuePairTable::Surplus() const {
  const bool too_many = lingering_count_ > std::max(kMayAlwaysLinger, most_open_) ||
                        (lingering_count_ > 0 && IsFull());
  return too_many ? &lingering_.front() : nullptr;
}

void QueuePairTable::Remove(QueuePairSlot& qp) {
  const QpNumbers numbers = qp.connection_.context().ours;
  --lingering_count_;
  if (Find(numbers.number) == &qp) by_number_.erase(numbers.number);
  by_wire_number_.erase(numbers.wire_number);
}

std::vector<QueuePairSlot*> QueuePairTable::All() const {
  std::vector<QueuePairSlot*> all;
  all.reserve(by_wire_number_.size());
  for (const auto& [number, qp] : by_wire_number_) all.push_back(qp.get());
  std::ranges::sort(
      all, {}, [](const QueuePairSlot* qp) { return qp->connection_.context().ours.wire_number; });
  return all;
}

std::vector<uint32_t> QueuePairTable::Numbers() const {
  std::vector<uint32_t> numbers;
  numbers.reserve(by_number_.size());
  for (const auto& [number, qp] : by_number_) numbers.push_back(number);
  return numbers;
}

}  // namespace metaroce::transport
