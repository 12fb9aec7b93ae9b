#ifndef METAROCE_BASE_HISTOGRAM_H_
#define METAROCE_BASE_HISTOGRAM_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace metaroce {

// Any number of values in fixed memory. A percentile is within 0.1% of one of them.
class Histogram {
 public:
  void Add(uint64_t value) {
    ++buckets_[BucketOf(value)];
    ++count_;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  void Merge(const Histogram& other) {
    for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
    count_ += other.count_;
    min_ = std::min(min_, other.min_);
    max_ = std::max(max_, other.max_);
  }

  // These three are 0 while there are no values.
  uint64_t min() const { return std::min(min_, max_); }
  uint64_t max() const { return max_; }
  uint64_t Percentile(uint64_t per_thousand) const {
    const uint64_t rank = (count_ * per_thousand + 999) / 1000;
    size_t bucket = 0;
    for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
    return std::clamp(MiddleOf(bucket), min(), max_);
  }

  uint64_t count() const { return count_; }

 private:
  // A bucket holds the values that agree in their ten leading bits.
  static constexpr int kLeadingBits = 10;
  static constexpr size_t kPerOctave = size_t{1} << (kLeadingBits - 1);

  static size_t BucketOf(uint64_t value) {
    const auto shift = static_cast<size_t>(std::bit_width(value >> kLeadingBits));
    return shift * kPerOctave + (value >> shift);
  }

  static uint64_t MiddleOf(size_t bucket) {
    const size_t shift = std::max<size_t>(bucket / kPerOctave, 1) - 1;
    return ((bucket - shift * kPerOctave) << shift) + (uint64_t{1} << shift) / 2;
  }

  std::vector<uint64_t> buckets_ = std::vector<uint64_t>(BucketOf(UINT64_MAX) + 1);
  uint64_t count_ = 0;
  uint64_t min_ = UINT64_MAX;
  uint64_t max_ = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_HISTOGRAM_H_
