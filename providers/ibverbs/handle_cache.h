#ifndef METAROCE_PROVIDERS_IBVERBS_HANDLE_CACHE_H_
#define METAROCE_PROVIDERS_IBVERBS_HANDLE_CACHE_H_

#include <infiniband/verbs.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "metaroce/provider.h"
#include "providers/ibverbs/framing.h"

namespace metaroce::ibverbs {

// Shared, because a handle must outlive the sends that name it.
using Handle = std::shared_ptr<ibv_ah>;

// The address handles of one plane, of which the least recently used make room for new ones.
//
// On RoCE, making a handle waits for ARP or neighbour discovery: a second, if the peer is dead. So
// the cache's own threads make them, one for each host at a time, and hosts that have failed get
// at most half of the threads. A handle holds a MAC address, so one in use is renewed now and then.
class HandleCache {
 public:
  static constexpr size_t kMaxThreads = 8;
  static constexpr size_t kMaxRequests = 256;
  static constexpr Duration kRetryAfter = std::chrono::milliseconds(100);
  static constexpr Duration kRenewAfter = std::chrono::seconds(30);

  // Gives null on failure.
  using Make = std::function<Handle(const Source&, const Route&)>;

  // `mutex` must be held for each call but the destructor. The threads hold it while they call
  // `on_answer`, after each attempt, and not while they call `make`.
  HandleCache(std::mutex& mutex, size_t capacity, Make make, std::function<void()> on_answer);
  HandleCache(const HandleCache&) = delete;
  HandleCache& operator=(const HandleCache&) = delete;
  ~HandleCache();

  // Forgets everything, including the attempts under way.
  void Reset(const Source& source);
  const Source& source() const { return source_; }

  struct Answer {
    Handle handle = {};
    // With no handle: whether one is likely to come.
    bool worth_waiting = false;
  };
  // Starts an attempt if one is due.
  Answer Find(Time now, const Route& route);
  // Starts none.
  Answer Peek(const Route& route) const;

 private:
  using Key = std::tuple<IpAddress, uint16_t, uint8_t>;
  struct Entry {
    Key key;
    Handle handle = {};
    Time asked_at = {};
    bool pending = false;
    bool failed = false;  // The last attempt for its host did.
  };
  using Entries = std::list<Entry>;

  static Key KeyOf(const Route& route) {
    return {route.peer.host, route.entropy, route.traffic_class};
  }
  Entries::iterator Add(const Key& key);
  bool Ask(const Entry& entry);
  void WakeWorker();
  bool AddThread();
  void Work();
  std::deque<Key>::iterator NextRequest();
  void Record(const Key& key, Handle handle);

  std::mutex& mutex_;
  size_t capacity_;
  Make make_;
  std::function<void()> on_answer_;
  Source source_;
  uint64_t resets_ = 0;

  Entries entries_;  // The most recently used first.
  std::map<Key, Entries::iterator> index_;
  std::deque<Key> requests_;
  std::vector<IpAddress> busy_;  // One for each thread that is in `make_`.
  std::vector<std::thread> threads_;
  std::condition_variable wake_;
  bool stopping_ = false;
};

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_HANDLE_CACHE_H_
