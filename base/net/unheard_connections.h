#ifndef METAROCE_BASE_NET_UNHEARD_CONNECTIONS_H_
#define METAROCE_BASE_NET_UNHEARD_CONNECTIONS_H_

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <list>
#include <utility>

#include "metaroce/time.h"

namespace metaroce {

// A server's TCP connections whose first message has yet to come, oldest first. Health checks and
// silent clients are among them, so there is a limit, at which the oldest makes room.
template <typename Connection>
class UnheardConnections {
 public:
  static constexpr size_t kLimit = 64;
  // None is dropped sooner, since in a burst of real clients each needs a moment to send. It counts
  // from the handshake, so however many wait in the kernel, they delay another by at most this.
  // For a client with a key, which waits for our greeting, it counts from that.
  static constexpr Duration kLeastWait = std::chrono::milliseconds(500);

  struct Entry : Connection {
    Time established;
  };
  using Iterator = typename std::list<Entry>::iterator;

  // How long until another may be accepted.
  Duration TimeUntilRoom(Time now) const {
    if (entries_.size() < limit_) return Duration::zero();
    return std::max<Duration>(entries_.front().established + kLeastWait - now, Duration::zero());
  }
  // Call just before accepting, once TimeUntilRoom() is zero.
  void MakeRoom() {
    if (entries_.size() >= limit_) entries_.pop_front();
  }
  // Call when descriptors have run out. Returns false if there is none here to give up.
  bool LowerLimit() {
    if (!entries_.empty()) limit_ = entries_.size();
    return !entries_.empty();
  }

  Iterator Add(Connection connection, Time established) {
    return entries_.insert(entries_.end(), {std::move(connection), established});
  }
  void Remove(Iterator entry) {
    entries_.erase(entry);
    if (entries_.empty()) limit_ = UsualLimit();
  }

  Iterator begin() { return entries_.begin(); }
  Iterator end() { return entries_.end(); }

 private:
  // Strangers must leave the program the descriptors that it needs to serve a real client.
  static size_t UsualLimit() {
    rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    return std::clamp<rlim_t>(descriptors.rlim_cur / 16, 1, kLimit);
  }

  std::list<Entry> entries_;
  size_t limit_ = UsualLimit();
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_UNHEARD_CONNECTIONS_H_
