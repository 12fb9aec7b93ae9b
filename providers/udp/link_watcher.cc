#include "providers/udp/link_watcher.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <utility>

#include "base/net/interface_ioctl.h"
#include "base/net/socket.h"
#include "base/status.h"
#include "providers/udp/link_rate.h"

namespace metaroce::udp {
namespace {

// A host that makes interfaces without pause must not keep us from the packets.
constexpr int kMaxMessagesPerLook = 64;

// Without a thread: how often a busy shard and an idle one read the announcements.
constexpr Duration kBusyInterval = std::chrono::milliseconds(1);
constexpr Duration kIdleInterval = std::chrono::milliseconds(50);
// The thread cannot wake a shard once every plane has lost its address. No failover is possible
// then, but the first shard must still report the change.
constexpr Duration kReportInterval = std::chrono::seconds(1);

// The head of an announcement. Each is a datagram of its own, so reading this much discards the
// attributes.
struct LinkMessage {
  nlmsghdr header;
  ifinfomsg link;
};

// IFF_RUNNING lags behind a carrier's loss, and IFF_LOWER_UP comes before the queues are started.
bool CanSend(unsigned flags) {
  constexpr unsigned kLowerUp = 1U << 16;  // The C library's header lacks it.
  constexpr unsigned kNeeded = IFF_UP | IFF_RUNNING | kLowerUp;
  return (flags & kNeeded) == kNeeded;
}

}  // namespace

absl::StatusOr<std::shared_ptr<LinkWatcher>> LinkWatcher::Open(std::span<const Plane> planes,
                                                               bool with_thread) {
  auto watcher = std::make_shared<LinkWatcher>();
  std::vector<Link>& links = watcher->links_;
  watcher->planes_.assign(planes.begin(), planes.end());
  for (size_t i = 0; i < planes.size(); ++i) {
    if (planes[i].pinned) watcher->Follow(planes[i].interface_index, i);
    if (planes[i].awaits_address) watcher->without_address_ |= 1U << i;
  }
  if (links.empty() && watcher->without_address_ == 0) return watcher;

  UniqueFd fd = UniqueFd::CloseOnFork(
      [] { return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE); });
  if (!fd.valid()) return SystemError("open a socket to watch the links");
  const uint32_t addresses =
      watcher->without_address_ != 0 ? RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR : 0;
  const sockaddr_nl group = {
      .nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = RTMGRP_LINK | addresses};
  // Where a sandbox forbids this, a dead link is left for the engine to find by its silence.
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&group), sizeof(group)) != 0) return watcher;
  watcher->socket_ = std::move(fd);

  // Unlike the interface's flags, the driver knows of a carrier's change at once. On recent kernels
  // this question also brings the flags up to date.
  for (const Link& link : links) HasCarrier(watcher->socket_, link.interface);
  const auto update = [&self = *watcher] {
    self.ReadAnnouncements();
    self.QueryRates();
    return true;
  };
  update();
  if (with_thread) {
    METAROCE_ASSIGN_OR_RETURN(watcher->thread_,
                              LinkThread::Start(watcher->socket_.get(), Duration::max(), update));
  }
  return watcher;
}

void LinkWatcher::Follow(uint32_t interface, size_t plane) {
  auto link = std::ranges::find(links_, interface, &Link::interface);
  if (link == links_.end()) link = links_.insert(link, {.interface = interface});
  link->planes |= 1U << plane;
}

void LinkWatcher::FindAddresses() {
  for (const Interface& interface : ListInterfaces().value_or(std::vector<Interface>())) {
    for (size_t i = 0; i < planes_.size(); ++i) {
      const Plane& plane = planes_[i];
      if ((without_address_ >> i & 1) == 0 || !interface.up || !interface.Owns(plane.address) ||
          interface.StateOf(plane.address).tentative ||
          (plane.has_own_link() && interface.index != plane.interface_index)) {
        continue;
      }
      without_address_ &= ~(1U << i);
      if (plane.interface_index != 0) continue;
      Follow(interface.index, i);
      missed_announcements_ = true;
    }
  }
}

void LinkWatcher::ReadAnnouncements() {
  bool changed = false;
  for (int i = 0; i < kMaxMessagesPerLook; ++i) {
    LinkMessage message = {};
    if (recv(socket_.get(), &message, sizeof(message), 0) < 0) {
      if (errno != ENOBUFS) break;
      missed_announcements_ = true;
    }
    const uint16_t type = message.header.nlmsg_type;
    changed = true;
    // A bridge announces its ports' comings and goings in the same types, under its own family.
    if ((type == RTM_NEWLINK || type == RTM_DELLINK) && message.link.ifi_family == AF_UNSPEC) {
      SetCarrier(message.link.ifi_index, type == RTM_NEWLINK && CanSend(message.link.ifi_flags));
    }
  }
  if (without_address_ != 0 && (changed || missed_announcements_)) FindAddresses();
  // An announcement that is still unread would undo the newer answer.
  if (missed_announcements_ && !WaitReadable(socket_.get(), Duration::zero())) {
    missed_announcements_ = false;
    for (const Link& link : links_) SetCarrier(link.interface, IsRunning(socket_, link.interface));
  }
  Publish();
}

void LinkWatcher::SetCarrier(uint32_t interface, bool up) {
  const auto link = std::ranges::find(links_, interface, &Link::interface);
  if (link == links_.end() || link->up == up) return;
  link->up = up;
  link->rate_is_due = up && link->may_have_rate;
}

void LinkWatcher::QueryRates() {
  for (Link& link : links_) {
    if (!std::exchange(link.rate_is_due, false)) continue;
    const std::optional<RateClaim> claim = QueryRate(socket_, link.interface);
    link.may_have_rate = !claim || claim->has_modes;
    link.mbps = claim ? BelievedMbps(*claim, MayBeVirtualMachine()) : 0;
  }
  Publish();
}

void LinkWatcher::Publish() {
  PortStatus status;
  status.up &= ~without_address_;
  for (const Link& link : links_) {
    if (!link.up) status.up &= ~link.planes;
    for (size_t plane = 0; plane < kMaxPlanes && link.up; ++plane) {
      // The planes of one link share its rate.
      if ((link.planes >> plane & 1) != 0)
        status.mbps[plane] = link.mbps / std::popcount(link.planes);
    }
  }
  if (std::exchange(published_, status) == status) return;
  up_ = status.up;
  std::ranges::copy(status.mbps, mbps_.begin());
  ++version_;
  const std::lock_guard hold(wakers_mutex_);
  for (const auto& wake : wakers_) wake();
}

LinkView::LinkView(std::shared_ptr<LinkWatcher> watcher, bool first_shard,
                   std::function<void()> wake)
    : watcher_(std::move(watcher)) {
  if (watcher_->thread_) {
    const std::lock_guard hold(watcher_->wakers_mutex_);
    waker_ = watcher_->wakers_.insert(watcher_->wakers_.end(), std::move(wake));
  }
  if (watcher_->socket_.valid() && (first_shard || !watcher_->thread_)) {
    next_look_ = deadline_ = Time();
  }
  Copy();
}

LinkView::~LinkView() {
  if (!watcher_->thread_) return;
  const std::lock_guard hold(watcher_->wakers_mutex_);
  watcher_->wakers_.erase(waker_);
}

void LinkView::Look(Time now) {
  if (!watcher_->thread_) {
    next_look_ = now + kBusyInterval;
    deadline_ = next_look_ + kIdleInterval;
    if (!watcher_->reading_.test_and_set()) {
      watcher_->ReadAnnouncements();
      watcher_->reading_.clear();
    }
  } else if (now >= next_look_) {
    next_look_ = deadline_ = now + kReportInterval;
  }
  Copy();
}

void LinkView::Copy() {
  version_ = watcher_->version_;
  ports_.up = watcher_->up_;
  std::ranges::copy(watcher_->mbps_, ports_.mbps.begin());
}

}  // namespace metaroce::udp
