#ifndef METAROCE_BASE_TIMER_QUEUE_H_
#define METAROCE_BASE_TIMER_QUEUE_H_

#include <map>
#include <utility>

#include "metaroce/time.h"

namespace metaroce {

// Owners ordered by deadline, and by arrival among equals. A timer allocates once, on first use.
//
// A deadline only ever moves nearer. Most of a transport's deadlines are put off again and again,
// and it is far cheaper to let one fire early and be set anew than to move it each time.
template <typename T>
class TimerQueue {
 public:
  class Timer;
  using Map = std::multimap<Time, Timer*>;

  class Timer {
   public:
    explicit Timer(T* owner) : owner_(owner) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() {
      if (map_ != nullptr) map_->erase(position_);
    }

   private:
    friend class TimerQueue;

    T* owner_;
    Time deadline_ = kNever;
    Map* map_ = nullptr;  // While set.
    typename Map::iterator position_;
    typename Map::node_type spare_;
  };

  Time deadline() const { return map_.empty() ? kNever : map_.begin()->first; }

  void FireBy(Timer& timer, Time deadline) {
    if (deadline >= timer.deadline_) return;
    Cancel(timer);
    if (timer.spare_.empty()) {
      timer.position_ = map_.emplace(deadline, &timer);
    } else {
      timer.spare_.key() = deadline;
      timer.position_ = map_.insert(std::move(timer.spare_));
    }
    timer.map_ = &map_;
    timer.deadline_ = deadline;
  }

  void Cancel(Timer& timer) {
    if (timer.map_ != nullptr) Unset(timer);
  }

  // Unsets the earliest timer and returns its owner, or null if none is due.
  T* PopDue(Time now) {
    if (now < deadline()) return nullptr;
    Timer& timer = *map_.begin()->second;
    Unset(timer);
    return timer.owner_;
  }

 private:
  void Unset(Timer& timer) {
    timer.spare_ = map_.extract(timer.position_);
    timer.map_ = nullptr;
    timer.deadline_ = kNever;
  }

  Map map_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_TIMER_QUEUE_H_
