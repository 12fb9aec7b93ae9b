#include "providers/udp/link_watcher.h"

#include <linux/if.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <utility>

#include "base/net/socket.h"
#include "providers/udp/link_rate.h"

namespace metaroce::udp {
namespace {

// A host that makes interfaces without pause must not keep us from the packets.
constexpr int kMaxMessagesPerLook = 64;

// A request, or the head of an announcement or answer. Each of those is a datagram of its own, so
// reading this much discards the attributes.
struct LinkMessage {
  nlmsghdr header;
  union {
    ifinfomsg link;
    int error;
  };
};

// IFF_RUNNING lags behind a carrier's loss, and IFF_LOWER_UP comes before the queues are started.
bool CanSend(unsigned flags) {
  constexpr unsigned kNeeded = IFF_UP | IFF_RUNNING | IFF_LOWER_UP;
  return (flags & kNeeded) == kNeeded;
}

}  // namespace

absl::StatusOr<LinkWatcher> LinkWatcher::Open(std::span<const Plane> planes) {
  LinkWatcher watcher;
  std::vector<Link>& links = watcher.links_;
  for (size_t i = 0; i < planes.size(); ++i) {
    if (!planes[i].pinned) continue;
    const uint32_t interface = planes[i].interface_index;
    auto link = std::find_if(links.begin(), links.end(),
                             [&](const Link& each) { return each.interface == interface; });
    if (link == links.end()) link = links.insert(link, {.interface = interface});
    link->planes |= 1U << i;
  }
  if (links.empty()) return watcher;

  UniqueFd fd = UniqueFd::CloseOnFork(
      [] { return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE); });
  if (!fd.valid()) return SystemError("open a socket to watch the links");
  const sockaddr_nl group = {
      .nl_family = AF_NETLINK, .nl_pad = 0, .nl_pid = 0, .nl_groups = RTMGRP_LINK};
  // Where a sandbox forbids this, a dead link is left for the engine to find by its silence.
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&group), sizeof(group)) != 0) return watcher;
  watcher.socket_ = std::move(fd);
  watcher.next_look_ = Time();
  watcher.ReadMessages();
  return watcher;
}

void LinkWatcher::Look(Time now) {
  if (!socket_.valid()) return;
  next_look_ = now + kBusyInterval;
  ReadMessages();
}

void LinkWatcher::ReadMessages() {
  for (int i = 0; i < kMaxMessagesPerLook; ++i) {
    LinkMessage message = {};
    if (recv(socket_.get(), &message, sizeof(message), 0) < 0) {
      if (errno == ENOBUFS) {
        stale_ = true;
        continue;
      }
      if (!stale_) return;
      // Only now that the socket is empty is there room for the answers.
      AskForAll();
      continue;
    }
    const uint16_t type = message.header.nlmsg_type;
    if (type == NLMSG_ERROR && message.error == -ENODEV) Update(message.header.nlmsg_seq, false);
    // A bridge announces its ports' comings and goings in the same types, under its own family.
    if ((type == RTM_NEWLINK || type == RTM_DELLINK) && message.link.ifi_family == AF_UNSPEC) {
      Update(message.link.ifi_index, type == RTM_NEWLINK && CanSend(message.link.ifi_flags));
    }
  }
}

void LinkWatcher::AskForAll() {
  stale_ = false;
  for (const Link& link : links_) {
    LinkMessage request = {};
    request.header.nlmsg_len = sizeof(request);
    request.header.nlmsg_type = RTM_GETLINK;
    request.header.nlmsg_flags = NLM_F_REQUEST;
    request.header.nlmsg_seq = link.interface;  // An error names nothing else.
    request.link.ifi_index = static_cast<int>(link.interface);
    if (send(socket_.get(), &request, sizeof(request), 0) < 0) stale_ = true;
  }
}

void LinkWatcher::Update(uint32_t interface, bool up) {
  for (Link& link : links_) {
    if (link.interface != interface) continue;
    ports_.up = up ? ports_.up | link.planes : ports_.up & ~link.planes;
    if (std::exchange(link.up, up) == up) return;
    // A link negotiates its rate each time it comes up. Its planes share it.
    const uint32_t mbps = up ? RateOf(link) / std::popcount(link.planes) : 0;
    for (size_t plane = 0; plane < kMaxPlanes; ++plane) {
      if ((link.planes >> plane & 1) != 0) ports_.mbps[plane] = mbps;
    }
  }
}

uint32_t LinkWatcher::RateOf(Link& link) {
  if (!link.may_have_rate) return 0;
  const std::optional<RateClaim> claim = QueryRate(socket_, link.interface);
  if (!claim) return 0;
  link.may_have_rate = claim->has_modes;
  return BelievedMbps(*claim, MayBeVirtualMachine());
}

}  // namespace metaroce::udp
