#include "providers/udp/socket_group.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::udp {
namespace {

// It looks for an overflow after so many datagrams. Further sockets close if those take longer
// than kBulkTime.
constexpr size_t kBulkDatagrams = 512;
constexpr Duration kBulkTime = std::chrono::milliseconds(100);

}  // namespace

std::span<const Datagram> SocketGroup::Receive(Time now) {
  const std::span<const Datagram> burst =
      further_.empty() ? receiver_.Receive(listener_.fd()) : ReadInTurn();
  datagrams_ += burst.size();
  if (datagrams_ >= kBulkDatagrams) [[unlikely]] {
    datagrams_ = 0;
    last_bulk_ = now;
    if (further_.empty()) OpenFurther();
  } else if (!further_.empty() && burst.empty() && now - last_bulk_ > kBulkTime) {
    CloseFurther();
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
  if (!all_ && !(all_.emplace().valid() && all_->Add(listener_.fd(), {.fd = listener_.fd()}))) {
    return all_.reset();
  }
  while (further_.size() + 1 < sockets) {
    absl::StatusOr<UniqueFd> socket = listener_.OpenFurther(planes_, config_);
    if (!socket.ok() || !all_->Add(socket->get(), {.fd = socket->get()})) break;
    further_.push_back(*std::move(socket));
  }
}

void SocketGroup::CloseFurther() {
  for (const UniqueFd& socket : further_) closed_drops_ += DropsOf(socket);
  further_.clear();
  listener_drops_ = DropsOf(listener_.socket());
}

uint64_t SocketGroup::Drops() const {
  uint64_t drops = closed_drops_ + DropsOf(listener_.socket());
  for (const UniqueFd& socket : further_) drops += DropsOf(socket);
  return drops;
}

}  // namespace metaroce::udp
