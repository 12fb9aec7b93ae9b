#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_REPLAY_WINDOW_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_REPLAY_WINDOW_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "metaroce/time.h"

namespace metaroce::psp {

// Admits each packet number once, in any order, with a ring of bits as in RFC 6479.
//
// It also refuses a packet that was kept from us, once it has been overtaken by kSize others or
// for one to three seconds. The transport would take an older one for new: its FSNs wrap after
// 65,536 packets, and its timestamps after 4.29 s.
class ReplayWindow {
 public:
  static constexpr uint64_t kSize = 32768;

  bool IsNew(Time now, uint64_t number) {
    if (now >= next_step_) [[unlikely]] {
      floor_ = now >= next_step_ + kStep ? end_ : end_at_step_;
      end_at_step_ = end_;
      next_step_ = now + kStep;
    }
    if (number >= end_) return true;
    return number >= floor_ && end_ - number <= kSize - kWordBits &&
           (Word(number) & Bit(number)) == 0;
  }

  // For a number that IsNew(), once its packet has proved authentic.
  void Add(uint64_t number) {
    if (words_.empty()) words_.resize(kSize / kWordBits);
    // Clears the words that it is the first to reach.
    const uint64_t first = (end_ + kWordBits - 1) / kWordBits * kWordBits;
    for (uint64_t at = first; at <= number && at < first + kSize; at += kWordBits) Word(at) = 0;
    end_ = std::max(end_, number + 1);
    Word(number) |= Bit(number);
  }

  bool empty() const { return end_ == 0; }

 private:
  static constexpr uint64_t kWordBits = 64;
  static constexpr Duration kStep = std::chrono::seconds(1);

  uint64_t& Word(uint64_t number) { return words_[number % kSize / kWordBits]; }
  static uint64_t Bit(uint64_t number) { return uint64_t{1} << number % kWordBits; }

  std::vector<uint64_t> words_;
  uint64_t end_ = 0;  // One past the highest number.
  uint64_t floor_ = 0;
  uint64_t end_at_step_ = 0;
  Time next_step_ = Time::min();
};

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_REPLAY_WINDOW_H_
