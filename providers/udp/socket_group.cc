#include "providers/udp/socket_group.h"

#include <algorithm>
#include <utility>

#include "providers/udp/descriptor_share.h"

namespace metaroce::udp {

std::span<const Datagram> SocketGroup::Receive(Time now) {
  const std::span<const Datagram> burst =
      further_.empty() ? receiver_.Receive(listener_.fd()) : ReadInTurn();
  datagrams_ += burst.size();
  if (datagrams_ >= kBulkDatagrams) [[unlikely]] {
    datagrams_ = 0;
    last_bulk_ = now;
    if (further_.empty()) {
      OpenFurther();
    } else if (now >= next_review_) {
      next_review_ = now + kShareInterval;
      CloseFurther(ExcessOf(further_.size()));
    }
  } else if (burst.empty() && now >= deadline()) {
    CloseFurther(further_.size());
  }
  return burst;
}

std::span<const Datagram> SocketGroup::ReadInTurn() {
  if (unread_.empty()) unread_ = all_->Ready(events_);
  while (!unread_.empty()) {
    const int fd = unread_.front().data.fd;
    unread_ = unread_.subspan(1);
    if (const auto burst = receiver_.Receive(fd); !burst.empty()) return burst;
  }
  return {};
}

void SocketGroup::OpenFurther() {
  const size_t sockets =
      std::min<uint64_t>(config_.socket_buffer_bytes / listener_.granted_bytes(), kMostSockets);
  if (sockets < 2) return;
  const uint64_t drops = DropsOf(listener_.socket());
  if (drops == std::exchange(listener_drops_, drops)) return;
  // If descriptors or memory are short, fewer sockets will do.
  if (!MayHoldAnother(0)) return;
  if (!all_ && !(all_.emplace().valid() && all_->Add(listener_.fd(), {.fd = listener_.fd()}))) {
    return all_.reset();
  }
  while (further_.size() + 1 < sockets && MayHoldAnother(further_.size())) {
    UniqueFd socket = MoveToShare(listener_.OpenFurther(planes_, config_).value_or(UniqueFd()));
    if (!socket.valid() || !all_->Add(socket.get(), {.fd = socket.get()})) break;
    further_.push_back(std::move(socket));
  }
}

void SocketGroup::CloseFurther(size_t count) {
  if (count == 0) return;
  for (; count > 0; --count) {
    closed_drops_ += DropsOf(further_.back());
    further_.pop_back();
  }
  unread_ = {};
  listener_drops_ = DropsOf(listener_.socket());
}

uint64_t SocketGroup::Drops() const {
  uint64_t drops = closed_drops_ + DropsOf(listener_.socket());
  for (const UniqueFd& socket : further_) drops += DropsOf(socket);
  return drops;
}

}  // namespace metaroce::udp
