// Keeps the status of the planes' links (§7.5.5) from the kernel's announcements, for all the
// shards of a device.
//
// Asking for a link's rate takes the kernel's lock on the network's configuration, which a driver
// can hold for hundreds of milliseconds just when a link changes. So the watcher has a thread. In a
// program that allows none, the shards read the announcements, which never waits, and each rate
// stays as it was when the device opened.

#ifndef METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_
#define METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/link_thread.h"
#include "base/unique_fd.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

class LinkWatcher {
 public:
  // A plane that is not pinned has no link of its own, and is up once it has its address.
  static absl::StatusOr<std::shared_ptr<LinkWatcher>> Open(std::span<const Plane> planes,
                                                           bool with_thread);

 private:
  friend class LinkView;

  struct Link {
    uint32_t interface = 0;
    uint16_t planes = 0;
    bool up = false;
    uint32_t mbps = 0;
    // A link negotiates its rate each time it comes up.
    bool rate_is_due = false;
    bool may_have_rate = true;
  };

  void Follow(uint32_t interface, size_t plane);
  void ReadAnnouncements();
  void FindAddresses();
  void SetCarrier(uint32_t interface, bool up);
  void QueryRates();
  void Publish();

  UniqueFd socket_;
  // These belong to the thread, or without one to the shard that has set `reading_`.
  std::vector<Link> links_;
  std::vector<Plane> planes_;
  uint16_t without_address_ = 0;
  PortStatus published_;
  bool missed_announcements_ = true;
  std::atomic_flag reading_;

  // What the shards copy. `version_` changes last, so a shard that copies half of a change comes
  // back for the rest.
  std::atomic<uint16_t> up_ = PortStatus().up;
  std::array<std::atomic<uint32_t>, kMaxPlanes> mbps_ = {};
  std::atomic<uint32_t> version_ = 0;

  std::mutex wakers_mutex_;
  std::list<std::function<void()>> wakers_;
  std::unique_ptr<LinkThread> thread_;
};

// One shard's copy of the links' status.
class LinkView {
 public:
  // After a change, the watcher's thread calls `wake`, which should lead to a Poll().
  LinkView(std::shared_ptr<LinkWatcher> watcher, bool first_shard, std::function<void()> wake);
  LinkView(const LinkView&) = delete;
  LinkView& operator=(const LinkView&) = delete;
  ~LinkView();

  const std::shared_ptr<LinkWatcher>& watcher() const { return watcher_; }
  const PortStatus& ports() const { return ports_; }

  void Poll(Time now) {
    if (now >= next_look_ || IsOutOfDate()) Look(now);
  }
  Time deadline() const { return IsOutOfDate() ? Time() : deadline_; }

 private:
  bool IsOutOfDate() const {
    return watcher_->version_.load(std::memory_order_relaxed) != version_;
  }
  void Look(Time now);
  void Copy();

  std::shared_ptr<LinkWatcher> watcher_;
  std::list<std::function<void()>>::iterator waker_;
  uint32_t version_ = 0;
  Time next_look_ = kNever;
  Time deadline_ = kNever;
  PortStatus ports_;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_
