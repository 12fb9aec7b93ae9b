// Keeps the status of the planes' links (§7.5.5) from the kernel's announcements. Asking for it
// instead would take the lock on the network's configuration, which a driver can hold for hundreds
// of milliseconds just when a link changes.

#ifndef METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_
#define METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

class LinkWatcher {
 public:
  // A plane that is not pinned has no link of its own, and is always up.
  static absl::StatusOr<LinkWatcher> Open(std::span<const Plane> planes);

  const PortStatus& ports() const { return ports_; }

  void Poll(Time now) {
    if (now >= next_look_) Look(now);
  }

  // A timer serves an idle device, because joining our descriptor to the receive socket's would put
  // one more epoll in the way of every packet.
  Time deadline() const { return socket_.valid() ? next_look_ + kIdleInterval : kNever; }

 private:
  static constexpr Duration kBusyInterval = std::chrono::milliseconds(1);
  static constexpr Duration kIdleInterval = std::chrono::milliseconds(50);

  struct Link {
    uint32_t interface = 0;
    uint16_t planes = 0;
    bool up = false;
    bool may_have_rate = true;
  };

  LinkWatcher() = default;

  void Look(Time now);
  void ReadMessages();
  void AskForAll();
  void Update(uint32_t interface, bool up);
  uint32_t RateOf(Link& link);

  UniqueFd socket_;
  std::vector<Link> links_;
  PortStatus ports_;
  Time next_look_ = kNever;
  // Whether a change may have passed unannounced.
  bool stale_ = true;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_LINK_WATCHER_H_
