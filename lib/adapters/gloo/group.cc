#include "lib/adapters/gloo/group.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace metaroce::gloo_transport {
namespace {

constexpr char kGaveUp[] = " gave up: ";
constexpr Duration kProbeInterval = std::chrono::seconds(1);

}  // namespace

Group::Group(std::shared_ptr<Hub> hub, int rank, int size)
    : hub_(std::move(hub)), rank_(rank), links_(size) {}

Group::~Group() {
  Hub::Lock lock = hub_->Hold();
  std::vector<const Link*> closing;
  for (const std::unique_ptr<Link>& link : links_) {
    if (link == nullptr) continue;
    link->Close();
    closing.push_back(link.get());
  }
  hub_->Settle(lock, [&] { return closing; });
  links_.clear();
}

absl::StatusOr<std::vector<char>> Group::AddPeer(int peer, Duration patience) {
  const Hub::Lock lock = hub_->Hold();
  if (peer < 0 || peer >= std::ssize(links_) || links_[peer] != nullptr) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "rank %d of %d has a pair already, or does not exist", peer, links_.size()));
  }
  METAROCE_ASSIGN_OR_RETURN(links_[peer], Link::Open(*hub_, *this, peer, patience));
  return links_[peer]->address();
}

absl::Status Group::Connect(int peer, std::span<const char> address) {
  const Hub::Lock lock = hub_->Hold();
  return links_[peer]->Connect(address);
}

bool Group::IsConnected(int peer) {
  const Hub::Lock lock = hub_->Hold();
  return links_[peer]->connected() && links_[peer]->error().ok();
}

void Group::Close(int peer) {
  Hub::Lock lock = hub_->Hold();
  links_[peer]->Close();
  hub_->Settle(lock, [&] { return std::vector<const Link*>{links_[peer].get()}; });
}

absl::Status Group::CheckPeer(int peer) const {
  if (peer >= 0 && peer < std::ssize(links_) && links_[peer] != nullptr &&
      links_[peer]->connected()) {
    return broken_;
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("rank %d of %d has no connection to a rank %d", rank_, links_.size(), peer));
}

absl::Status Group::WaitForRoom(int peer, std::optional<Duration> timeout) {
  Hub::Lock lock = hub_->Hold();
  const Link& link = *links_[peer];
  if (!link.backlogged()) return absl::OkStatus();
  return WaitUntil(lock, timeout, "send", nullptr, [&] { return !link.backlogged(); });
}

absl::Status Group::Send(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes,
                         std::optional<uint64_t> bound_offset) {
  const Hub::Lock lock = hub_->Hold();
  METAROCE_RETURN_IF_ERROR(CheckPeer(peer));
  Link& link = *links_[peer];
  const bool small = bytes.size() <= kMaxEagerBytes;
  // Some of the bound algorithms end with a notification that the peer does not stay for.
  const bool unheeded = small && bound_offset && link.closed_by_peer();
  if (!link.error().ok() && !unheeded) return Break(link.error());

  Transfer& send = queue.pending.emplace_back(
      Transfer{.queue = &queue, .slot = slot, .bytes = bytes, .peer = peer});
  Header header = {
      .bound = bound_offset.has_value(), .slot = slot, .offset = bound_offset.value_or(0)};
  // A bound send is seldom awaited, so a small one must not need its buffer later.
  if (small && (header.bound || link.HasCredit())) {
    link.Send(header, bytes);
    send.message = link.sent();
    Finish(send);
    hub_->Wake();
    return absl::OkStatus();
  }
  if (const absl::Status status = StartMoving(send, bytes, Access::kRemoteRead); !status.ok()) {
    return Break(status);
  }
  if (header.bound) send.bound_sender = std::this_thread::get_id();
  header.kind = Kind::kOffer;
  header.id = send.id;
  header.source = send.region->remote();
  link.Send(header);
  return absl::OkStatus();
}

absl::Status Group::Receive(Queue& queue, std::vector<int> sources, uint64_t slot,
                            std::span<std::byte> bytes) {
  const Hub::Lock lock = hub_->Hold();
  // Callers of receive-from-any often list every rank.
  if (sources.size() > 1) std::erase(sources, rank_);
  if (sources.empty()) return absl::InvalidArgumentError("a receive needs a rank to come from");
  for (const int peer : sources) METAROCE_RETURN_IF_ERROR(CheckPeer(peer));
  Transfer& receive = queue.pending.emplace_back(
      Transfer{.queue = &queue, .slot = slot, .bytes = bytes, .sources = std::move(sources)});
  receive.turn = next_turn_++;
  Seek(receive);
  return absl::OkStatus();
}

void Group::Seek(Transfer& receive) {
  const uint64_t slot = receive.slot;
  const auto [first, last] = arrivals_.equal_range({slot, kUnbound});
  const auto found = std::find_if(
      first, last, [&](const auto& each) { return Accepts(receive, each.second.peer); });
  if (found != last) {
    const Arrival arrival = std::move(arrivals_.extract(found).mapped());
    Fill(receive, arrival.peer, arrival.header, arrival.payload);
    hub_->Wake();
  } else {
    receives_.emplace(std::pair(slot, receive.turn), &receive);
    if (!links_[receive.sources.front()]->error().ok()) FailHopelessReceives();
  }
}

absl::Status Group::Bind(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes) {
  const Hub::Lock lock = hub_->Hold();
  if (!targets_.try_emplace({slot, peer}, Target{&queue, bytes}).second) {
    return absl::InvalidArgumentError(
        absl::StrFormat("slot %d of rank %d has a receive buffer already", slot, peer));
  }
  queue.bound = true;
  PlaceArrivals({slot, peer});
  queue.error.Update(links_[peer]->error());
  return absl::OkStatus();
}

void Group::OnMessage(int peer, const Header& header, std::span<const std::byte> payload) {
  if (header.kind == Kind::kReceipt) {
    const auto found = moving_.find(header.id);
    if (found != moving_.end()) found->second->has_receipt = true;
  } else if (header.kind == Kind::kWithdraw) {
    std::erase_if(arrivals_, [&](const auto& each) {
      const Arrival& arrival = each.second;
      return arrival.peer == peer && arrival.header.kind == Kind::kOffer &&
             arrival.header.id == header.id;
    });
  } else if (!(header.bound ? Place(peer, header, payload) : Match(peer, header, payload))) {
    arrivals_.emplace(Key(header.slot, header.bound ? peer : kUnbound),
                      Arrival{peer, header, {payload.begin(), payload.end()}});
  }
}

bool Group::Match(int peer, const Header& header, std::span<const std::byte> payload) {
  const auto first = receives_.lower_bound({header.slot, 0});
  const auto last = receives_.upper_bound({header.slot, UINT64_MAX});
  const auto found =
      std::find_if(first, last, [&](const auto& each) { return Accepts(*each.second, peer); });
  if (found == last) return false;
  Fill(*receives_.extract(found).mapped(), peer, header, payload);
  return true;
}

// One at a time, so that of two sends to the same bytes the later wins.
bool Group::MayPlace(const Key& key) const {
  const auto found = targets_.find(key);
  return found != targets_.end() && found->second.queue->pending.empty();
}

bool Group::Place(int peer, const Header& header, std::span<const std::byte> payload) {
  const Key key = {header.slot, peer};
  if (!MayPlace(key)) return false;
  const auto [queue, bytes] = targets_.at(key);
  Transfer& receive = queue->pending.emplace_back(
      Transfer{.queue = queue,
               .slot = header.slot,
               .bytes = bytes.subspan(std::min<uint64_t>(header.offset, bytes.size()))});
  Fill(receive, peer, header, payload);
  return true;
}

// Each is taken out first, since one that does not fit ends the link, and that drops arrivals.
void Group::PlaceArrivals(const Key& key) {
  while (MayPlace(key) && arrivals_.contains(key)) {
    const Arrival arrival = std::move(arrivals_.extract(arrivals_.lower_bound(key)).mapped());
    Place(arrival.peer, arrival.header, arrival.payload);
  }
}

void Group::Fill(Transfer& receive, int peer, const Header& header,
                 std::span<const std::byte> payload) {
  Link& link = *links_[peer];
  receive.peer = peer;
  const bool eager = header.kind == Kind::kEager;
  const uint64_t size = eager ? payload.size() : header.source.size;
  if (size > receive.bytes.size() || size < receive.begun_bytes) {
    const std::string reason = absl::StrFormat(
        "rank %d sent %d bytes on slot %d, where rank %d had %s", peer, size, header.slot, rank_,
        size > receive.bytes.size() ? absl::StrCat("room for ", receive.bytes.size())
                                    : "begun to receive more from a rank that has gone");
    Fail(receive, absl::OutOfRangeError(reason));
    return link.GiveUp(reason);
  }
  if (eager) {
    std::copy(payload.begin(), payload.end(), receive.bytes.begin());
    link.ReturnCredit();
    return Finish(receive);
  }
  receive.offer = header.id;
  const absl::Status status = StartMoving(receive, receive.bytes.first(size), Access::kLocalWrite);
  if (!status.ok()) return Fail(receive, status);
  link.Read(receive.id, receive.region->local(), header);
}

absl::Status Group::StartMoving(Transfer& transfer, std::span<std::byte> bytes, Access access) {
  METAROCE_ASSIGN_OR_RETURN(transfer.region,
                            hub_->domain().RegisterUnwatched(bytes.data(), bytes.size(), access));
  while (!moving_.try_emplace(next_id_, &transfer).second) ++next_id_;
  transfer.id = next_id_++;
  return absl::OkStatus();
}

void Group::OnMoved(uint32_t id) {
  const auto entry = moving_.extract(id);
  if (entry.empty()) return;
  Transfer& transfer = *entry.mapped();
  if (transfer.offer) links_[transfer.peer]->Send({.kind = Kind::kReceipt, .id = *transfer.offer});
  const Key key = {transfer.slot, transfer.peer};
  const bool bound = transfer.queue->bound;
  Finish(transfer);
  if (bound) PlaceArrivals(key);
}

void Group::OnEnd(int peer) {
  const absl::Status& cause = links_[peer]->error();
  std::vector<Transfer*> cut_off;
  std::erase_if(moving_, [&](const auto& each) {
    if (each.second->peer == peer) cut_off.push_back(each.second);
    return each.second->peer == peer;
  });
  // Receives that seek another source must take its sends in order.
  std::sort(cut_off.begin(), cut_off.end(),
            [](const Transfer* a, const Transfer* b) { return a->turn < b->turn; });
  std::set<Key> spoilt;
  for (const Transfer* transfer : cut_off) {
    if (transfer->offer) spoilt.emplace(transfer->slot, transfer->queue->bound ? peer : kUnbound);
  }
  DropStaleArrivals(peer, std::move(spoilt));
  for (Transfer* transfer : cut_off) {
    if (transfer->has_receipt) {
      Finish(*transfer);
    } else if (broken_.ok() && transfer->sources.size() > 1 && !IsOvertaken(*transfer)) {
      transfer->begun_bytes = transfer->region->local().size;
      transfer->region.reset();
      transfer->offer.reset();
      transfer->peer = -1;
      Seek(*transfer);
    } else {
      Fail(*transfer, cause);
    }
  }
  for (const auto& [key, target] : targets_) {
    if (key.second == peer) target.queue->error.Update(cause);
  }
  FailHopelessReceives();
}

// What arrived whole stays for a later receive, unless it would take the place of a lost transfer.
void Group::DropStaleArrivals(int peer, std::set<Key> spoilt) {
  std::erase_if(arrivals_, [&](const auto& each) {
    const auto& [key, arrival] = each;
    if (arrival.peer != peer) return false;
    if (arrival.header.kind == Kind::kOffer) spoilt.insert(key);
    return spoilt.contains(key);
  });
}

void Group::FailHopelessReceives() {
  std::erase_if(receives_, [&](const auto& each) {
    Transfer& receive = *each.second;
    const auto alive = [&](int peer) { return links_[peer]->error().ok(); };
    if (std::any_of(receive.sources.begin(), receive.sources.end(), alive)) return false;
    Fail(receive, links_[receive.sources.front()]->error());
    return true;
  });
}

absl::Status Group::Break(const absl::Status& cause) {
  if (!broken_.ok()) return broken_;
  broken_ = absl::UnavailableError(cause.message());
  // The first rank to give up knows best why.
  const std::string reason = absl::StrContains(cause.message(), kGaveUp)
                                 ? std::string(cause.message())
                                 : absl::StrCat("rank ", rank_, kGaveUp, cause.message());
  for (const std::unique_ptr<Link>& link : links_) {
    if (link != nullptr) link->GiveUp(reason);
  }
  arrivals_.clear();
  return broken_;
}

// Gloo's reduce-scatter overwrites what it has sent once it has received, with no wait for the
// send. So a bound receive also waits for the thread's bound sends, which need no call from their
// peers.
bool Group::MayReturn(const Queue& queue) const {
  if (queue.aborted || !broken_.ok()) return true;
  if (queue.finished.empty()) return !queue.error.ok();
  // After its wait the program may call _exit(), and nothing would send a small one again.
  const Queue::Run& run = queue.finished.front();
  if (!links_[run.peer]->IsDoneWith(run.message)) return false;
  return !queue.bound || std::none_of(moving_.begin(), moving_.end(), [](const auto& each) {
    return each.second->bound_sender == std::this_thread::get_id();
  });
}

absl::Status Group::WaitUntil(Hub::Lock& lock, std::optional<Duration> timeout, const char* what,
                              const Queue* queue, const std::function<bool()>& done) {
  Time now = std::chrono::steady_clock::now();
  const Time deadline = timeout ? now + *timeout : kNever;
  Time next_probe = now + kProbeInterval;
  // The hub handles more completions before it returns, and those can undo what was waited for.
  do {
    if (now >= next_probe) {
      next_probe = now + kProbeInterval;
      for (const std::unique_ptr<Link>& link : links_) {
        if (link != nullptr) link->Probe();
      }
    }
    if (hub_->WaitUntil(lock, std::min(deadline, next_probe), done)) return absl::OkStatus();
    now = std::chrono::steady_clock::now();
  } while (now < deadline);
  return Break(absl::DeadlineExceededError(absl::StrCat(
      "Timed out waiting ", timeout.value_or(Duration()) / std::chrono::milliseconds(1), "ms for ",
      what, " operation to complete", queue != nullptr ? DescribePending(*queue) : "")));
}

absl::StatusOr<std::optional<int>> Group::Wait(Queue& queue, std::optional<Duration> timeout,
                                               const char* what) {
  Hub::Lock lock = hub_->Hold();
  METAROCE_RETURN_IF_ERROR(
      WaitUntil(lock, timeout, what, &queue, [&] { return MayReturn(queue); }));
  if (std::exchange(queue.aborted, false)) return std::nullopt;
  if (queue.finished.empty()) return Break(queue.error);
  const int peer = queue.finished.front().peer;
  if (--queue.finished.front().count == 0) queue.finished.pop_front();
  return peer;
}

void Group::Abort(Queue& queue) {
  const Hub::Lock lock = hub_->Hold();
  queue.aborted = true;
  hub_->Wake();
}

// A link that ends makes receives seek other sources, so the group first lets go of all of these.
void Group::Forget(Queue& queue) {
  const Hub::Lock lock = hub_->Hold();
  std::erase_if(targets_, [&](const auto& each) { return each.second.queue == &queue; });
  if (queue.pending.empty()) return;
  std::erase_if(receives_, [&](const auto& each) { return each.second->queue == &queue; });
  std::erase_if(moving_, [&](const auto& each) { return each.second->queue == &queue; });
  for (const Transfer& transfer : std::exchange(queue.pending, {})) {
    if (!transfer.region) continue;
    Link& link = *links_[transfer.peer];
    if (transfer.offer) {
      link.GiveUp(absl::StrCat("rank ", rank_, " destroyed a buffer while receiving into it"));
    } else {
      link.Send({.kind = Kind::kWithdraw, .id = transfer.id});
    }
  }
}

}  // namespace metaroce::gloo_transport
