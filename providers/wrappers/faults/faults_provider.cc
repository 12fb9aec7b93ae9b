// Duplicates and reordered datagrams are both copies that wait for their turn. They rejoin the
// stream only where its route changes or a Send() ends, so that they split no segmented send.

#include "providers/wrappers/faults/faults_provider.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/random.h"
#include "base/status.h"
#include "providers/wrappers/wrapper.h"

namespace metaroce {
namespace {

// A reordered datagram waits for 1 to this many later ones, or for kMaxDelay if they do not come.
constexpr uint64_t kMaxOvertakers = 8;
constexpr Duration kMaxDelay = std::chrono::microseconds(100);

constexpr size_t kMaxCopies = 64;
static_assert(kMaxCopies >= kMaxOvertakers + 2, "a flush must free enough for one more datagram");

class FaultsProvider final : public ProviderWrapper {
 public:
  FaultsProvider(std::unique_ptr<Provider> inner, const Faults& faults)
      : ProviderWrapper(std::move(inner)), faults_(faults), random_(faults.seed) {
    for (Copy& copy : copies_) spare_.push_back(&copy);
    delayed_.reserve(kMaxCopies);
    released_.reserve(kMaxCopies);
    out_.reserve(Outbox::kMaxDatagrams + kMaxCopies);
  }

  ~FaultsProvider() override {
    Release(kNever);
    Flush();
  }

  // Each shard draws from a seed of its own, or all would lose their packets in step.
  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Provider> shard, inner().OpenShard());
    Faults faults = faults_;
    faults.seed = Random(faults_.seed + shard->info().instance).Next();
    return WithFaults(std::move(shard), faults);
  }

  void Send(Time now, std::span<const Datagram> datagrams) override {
    now_ = now;
    const Route* route = nullptr;
    for (const Datagram& datagram : datagrams) {
      if (spare_.size() < 2) {
        Release(now);
        Flush();
      } else if (!delayed_.empty() && route != nullptr && *route != datagram.route) {
        Release(now);
      }
      route = &datagram.route;
      if (route->plane < kMaxPlanes && (faults_.planes >> route->plane & 1) != 0) {
        Damage(datagram);
      } else {
        out_.push_back(datagram);
      }
    }
    Release(now);
    Flush();
  }

  std::span<const Datagram> Receive(Time now) override {
    now_ = now;
    if (!delayed_.empty()) {
      Release(now);
      Flush();
    }
    return inner().Receive(now);
  }

  Time deadline() const override {
    Time deadline = inner().deadline();
    for (const Copy* copy : delayed_) deadline = std::min(deadline, copy->due_time);
    return deadline;
  }

  void AddCounters(Counters& counters) const override {
    inner().AddCounters(counters);
    counters.faults_lost += lost_;
    counters.faults_reordered += reordered_;
    counters.faults_duplicated += duplicated_;
    counters.faults_corrupted += corrupted_;
  }

 private:
  struct Copy {
    std::vector<std::byte> bytes;
    Route route;
    // It leaves at whichever comes first.
    uint64_t due_position = 0;
    Time due_time;
  };

  void Damage(const Datagram& datagram) {
    ++position_;
    if (random_.Chance(faults_.loss)) {
      ++lost_;
      return;
    }
    if (random_.Chance(faults_.duplicate)) {
      ++duplicated_;
      Delay(datagram, 0);
    }
    if (random_.Chance(faults_.corrupt) && !datagram.bytes.empty()) {
      ++corrupted_;
      const uint64_t bit = random_.Below(datagram.bytes.size() * 8);
      datagram.bytes[bit / 8] ^= std::byte{1} << (bit % 8);
    }
    if (random_.Chance(faults_.reorder)) {
      ++reordered_;
      Delay(datagram, 1 + random_.Below(kMaxOvertakers));
    } else {
      out_.push_back(datagram);
    }
  }

  void Delay(const Datagram& datagram, uint64_t overtakers) {
    Copy* copy = spare_.back();
    spare_.pop_back();
    copy->bytes.assign(datagram.bytes.begin(), datagram.bytes.end());
    copy->route = datagram.route;
    copy->due_position = position_ + overtakers;
    copy->due_time = now_ + kMaxDelay;
    const auto due_later = [&](const Copy* delayed) {
      return delayed->due_position > copy->due_position;
    };
    delayed_.insert(std::find_if(delayed_.begin(), delayed_.end(), due_later), copy);
  }

  // Appends the copies that are due to what the next Flush() sends.
  void Release(Time now) {
    size_t kept = 0;
    for (Copy* copy : delayed_) {
      if (copy->due_position <= position_ || copy->due_time <= now) {
        out_.push_back({copy->bytes, copy->route});
        released_.push_back(copy);
      } else {
        delayed_[kept++] = copy;
      }
    }
    delayed_.resize(kept);
  }

  void Flush() {
    if (out_.empty()) return;
    inner().Send(now_, out_);
    out_.clear();
    spare_.insert(spare_.end(), released_.begin(), released_.end());
    released_.clear();
  }

  Faults faults_;
  Random random_;
  Time now_;
  uint64_t position_ = 0;  // Datagrams so far on the chosen planes.
  std::vector<Datagram> out_;

  // Each copy is on one of the three lists.
  std::array<Copy, kMaxCopies> copies_;
  std::vector<Copy*> spare_;
  std::vector<Copy*> delayed_;  // By due_position.
  std::vector<Copy*> released_;

  uint64_t lost_ = 0;
  uint64_t reordered_ = 0;
  uint64_t duplicated_ = 0;
  uint64_t corrupted_ = 0;
};

}  // namespace

std::unique_ptr<Provider> WithFaults(std::unique_ptr<Provider> inner, const Faults& faults) {
  return std::make_unique<FaultsProvider>(std::move(inner), faults);
}

}  // namespace metaroce
