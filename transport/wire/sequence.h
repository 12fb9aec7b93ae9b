// The wrapping numbers of chapter 2. Each is its own type, so mixing two does not compile.

#ifndef METAROCE_TRANSPORT_WIRE_SEQUENCE_H_
#define METAROCE_TRANSPORT_WIRE_SEQUENCE_H_

#include <compare>
#include <cstdint>

#include "metaroce/time.h"

namespace metaroce::wire {

template <typename Space>
class SequenceNumber {
 public:
  constexpr SequenceNumber() = default;
  constexpr explicit SequenceNumber(uint16_t value) : value_(value) {}

  constexpr uint16_t value() const { return value_; }

  // The steps forward from `base` to here: 0 to 65535.
  constexpr uint32_t Since(SequenceNumber base) const {
    return static_cast<uint16_t>(value_ - base.value_);
  }

  constexpr SequenceNumber operator+(uint64_t steps) const {
    return SequenceNumber(static_cast<uint16_t>(value_ + steps));
  }
  constexpr SequenceNumber operator-(uint64_t steps) const {
    return SequenceNumber(static_cast<uint16_t>(value_ - steps));
  }
  constexpr SequenceNumber& operator++() { return *this = *this + 1; }

  friend constexpr bool operator==(SequenceNumber, SequenceNumber) = default;
  // Circular: a number is before those up to half the space ahead of it.
  friend constexpr std::strong_ordering operator<=>(SequenceNumber a, SequenceNumber b) {
    return static_cast<int16_t>(a.Since(b)) <=> 0;
  }

 private:
  uint16_t value_ = 0;
};

using Fsn = SequenceNumber<struct FlowSpace>;
using Msn = SequenceNumber<struct MessageSpace>;
using Csn = SequenceNumber<struct CompletionSpace>;

// The low 32 bits of the sender's clock, in nanoseconds (§8.2.2).
class Timestamp {
 public:
  constexpr Timestamp() = default;
  constexpr explicit Timestamp(uint32_t value) : value_(value) {}
  constexpr explicit Timestamp(Time time)
      : value_(static_cast<uint32_t>(time.time_since_epoch().count())) {}

  constexpr uint32_t value() const { return value_; }

  // Correct for ages up to 4.29 s. A timestamp from the future looks nearly that old.
  constexpr Duration AgeAt(Time now) const { return Duration(Timestamp(now).value_ - value_); }

  friend constexpr bool operator==(Timestamp, Timestamp) = default;

 private:
  uint32_t value_ = 0;
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_SEQUENCE_H_
