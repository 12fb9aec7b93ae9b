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

Group::Group(std::shared_ptr<Dispatcher> dispatcher, int rank, int size)
    : dispatcher_(std::move(dispatcher)), rank_(rank), connections_(size) {}

Group::~Group() {
  Dispatcher::Lock lock = dispatcher_->Hold();
  std::vector<const PeerConnection*> closing;
  for (const std::unique_ptr<PeerConnection>& connection : connections_) {
    if (connection == nullptr) continue;
    connection->Close();
    closing.push_back(connection.get());
  }
  dispatcher_->AwaitAcks(lock, [&] { return closing; });
  connections_.clear();
}

absl::StatusOr<std::vector<char>> Group::AddPeer(int peer, Duration close_timeout) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  if (peer < 0 || peer >= std::ssize(connections_) || connections_[peer] != nullptr) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "rank %d of %d has a pair already, or does not exist", peer, connections_.size()));
  }
  METAROCE_ASSIGN_OR_RETURN(connections_[peer],
                            PeerConnection::Open(*dispatcher_, *this, peer, close_timeout));
  return connections_[peer]->address();
}

absl::Status Group::Connect(int peer, std::span<const char> address) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  METAROCE_RETURN_IF_ERROR(connections_[peer]->Connect(address));
  if (connections_[peer]->shares_cores())
    dispatcher_->further_shards().ShareCoresAmong(++ranks_on_our_cores_);
  return absl::OkStatus();
}

bool Group::IsConnected(int peer) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  return connections_[peer]->connected() && connections_[peer]->error().ok();
}

void Group::Close(int peer) {
  Dispatcher::Lock lock = dispatcher_->Hold();
  connections_[peer]->Close();
  dispatcher_->AwaitAcks(
      lock, [&] { return std::vector<const PeerConnection*>{connections_[peer].get()}; });
}

absl::Status Group::CheckPeer(int peer) const {
  if (peer >= 0 && peer < std::ssize(connections_) && connections_[peer] != nullptr &&
      connections_[peer]->connected()) {
    return broken_;
  }
  return absl::InvalidArgumentError(absl::StrFormat("rank %d of %d has no connection to a rank %d",
                                                    rank_, connections_.size(), peer));
}

absl::Status Group::WaitForRoom(int peer, std::optional<Duration> timeout) {
  Dispatcher::Lock lock = dispatcher_->Hold();
  const PeerConnection& connection = *connections_[peer];
  if (!connection.backlogged()) return absl::OkStatus();
  return WaitUntil(lock, timeout, "send", nullptr, [&] { return !connection.backlogged(); });
}

absl::Status Group::Send(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes,
                         std::optional<uint64_t> bound_offset) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  METAROCE_RETURN_IF_ERROR(CheckPeer(peer));
  PeerConnection& connection = *connections_[peer];
  const bool small = bytes.size() <= kMaxEagerBytes;
  // Some of the bound algorithms end with a notification that the peer does not wait for.
  const bool may_be_dropped = small && bound_offset && connection.closed_by_peer();
  if (!connection.error().ok() && !may_be_dropped) return Break(connection.error());

  Transfer& send = queue.pending.emplace_back(
      Transfer{.queue = &queue, .slot = slot, .bytes = bytes, .peer = peer});
  Header header = {
      .bound = bound_offset.has_value(), .slot = slot, .offset = bound_offset.value_or(0)};
  // A bound send is seldom awaited, so a small one must not need its buffer later.
  if (small && (header.bound || connection.HasCredit())) {
    connection.Send(header, bytes);
    send.message = connection.sent();
    Finish(send);
    dispatcher_->Wake();
    return absl::OkStatus();
  }
  if (const absl::Status status = Register(send, bytes, Access::kRemoteRead); !status.ok()) {
    return Break(status);
  }
  if (header.bound) send.bound_sender = std::this_thread::get_id();
  header.kind = Kind::kOffer;
  header.id = send.id;
  header.source = send.region->remote();
  connection.Send(header);
  return absl::OkStatus();
}

absl::Status Group::Receive(Queue& queue, std::vector<int> sources, uint64_t slot,
                            std::span<std::byte> bytes) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  // Callers of receive-from-any often list every rank.
  if (sources.size() > 1) std::erase(sources, rank_);
  if (sources.empty()) return absl::InvalidArgumentError("a receive needs a rank to come from");
  for (const int peer : sources) METAROCE_RETURN_IF_ERROR(CheckPeer(peer));
  Transfer& receive = queue.pending.emplace_back(
      Transfer{.queue = &queue, .slot = slot, .bytes = bytes, .sources = std::move(sources)});
  receive.sequence = next_sequence_++;
  FindSend(receive);
  return absl::OkStatus();
}

void Group::FindSend(Transfer& receive) {
  const uint64_t slot = receive.slot;
  const auto [first, last] = arrivals_.equal_range({slot, kUnbound});
  const auto found = std::find_if(
      first, last, [&](const auto& each) { return Accepts(receive, each.second.peer); });
  if (found != last) {
    const Arrival arrival = std::move(arrivals_.extract(found).mapped());
    Fill(receive, arrival.peer, arrival.header, arrival.payload);
    dispatcher_->Wake();
  } else {
    receives_.emplace(std::pair(slot, receive.sequence), &receive);
    if (!connections_[receive.sources.front()]->error().ok()) FailReceivesWithoutSource();
  }
}

absl::Status Group::Bind(Queue& queue, int peer, uint64_t slot, std::span<std::byte> bytes) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  if (!targets_.try_emplace({slot, peer}, Target{&queue, bytes}).second) {
    return absl::InvalidArgumentError(
        absl::StrFormat("slot %d of rank %d has a receive buffer already", slot, peer));
  }
  queue.bound = true;
  PlaceArrivals({slot, peer});
  queue.error.Update(connections_[peer]->error());
  return absl::OkStatus();
}

void Group::OnMessage(int peer, const Header& header, std::span<const std::byte> payload) {
  if (header.kind == Kind::kReceipt) {
    const auto found = registered_.find(header.id);
    if (found != registered_.end()) found->second->has_receipt = true;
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

// Each is taken out first, since one that does not fit ends the connection, and that drops
// arrivals.
void Group::PlaceArrivals(const Key& key) {
  while (MayPlace(key) && arrivals_.contains(key)) {
    const Arrival arrival = std::move(arrivals_.extract(arrivals_.lower_bound(key)).mapped());
    Place(arrival.peer, arrival.header, arrival.payload);
  }
}

void Group::Fill(Transfer& receive, int peer, const Header& header,
                 std::span<const std::byte> payload) {
  PeerConnection& connection = *connections_[peer];
  receive.peer = peer;
  const bool eager = header.kind == Kind::kEager;
  const uint64_t size = eager ? payload.size() : header.source.size;
  if (size > receive.bytes.size() || size < receive.begun_bytes) {
    const std::string reason = absl::StrFormat(
        "rank %d sent %d bytes on slot %d, where rank %d had %s", peer, size, header.slot, rank_,
        size > receive.bytes.size() ? absl::StrCat("room for ", receive.bytes.size())
                                    : "begun to receive more from a rank that has gone");
    Fail(receive, absl::OutOfRangeError(reason));
    return connection.GiveUp(reason);
  }
  if (eager) {
    std::copy(payload.begin(), payload.end(), receive.bytes.begin());
    connection.ReturnCredit();
    return Finish(receive);
  }
  receive.offer = header.id;
  const absl::Status status = Register(receive, receive.bytes.first(size), Access::kLocalWrite);
  if (!status.ok()) return Fail(receive, status);
  connection.Read(receive.id, receive.region->local(), header);
}

absl::Status Group::Register(Transfer& transfer, std::span<std::byte> bytes, Access access) {
  METAROCE_ASSIGN_OR_RETURN(
      transfer.region, dispatcher_->domain().RegisterUnwatched(bytes.data(), bytes.size(), access));
  do {
    transfer.id = next_id_++ & kTransferIdMask;
  } while (!registered_.try_emplace(transfer.id, &transfer).second);
  return absl::OkStatus();
}

void Group::OnRead(uint32_t id) {
  const auto entry = registered_.extract(id);
  if (entry.empty()) return;
  Transfer& transfer = *entry.mapped();
  if (transfer.offer)
    connections_[transfer.peer]->Send({.kind = Kind::kReceipt, .id = *transfer.offer});
  const Key key = {transfer.slot, transfer.peer};
  const bool bound = transfer.queue->bound;
  Finish(transfer);
  if (bound) PlaceArrivals(key);
}

void Group::OnEnd(int peer) {
  const absl::Status& cause = connections_[peer]->error();
  std::vector<Transfer*> cut_off;
  std::erase_if(registered_, [&](const auto& each) {
    if (each.second->peer == peer) cut_off.push_back(each.second);
    return each.second->peer == peer;
  });
  // Receives that restart with another source must take its sends in order.
  std::sort(cut_off.begin(), cut_off.end(),
            [](const Transfer* a, const Transfer* b) { return a->sequence < b->sequence; });
  std::set<Key> interrupted;
  for (const Transfer* transfer : cut_off) {
    if (transfer->offer)
      interrupted.emplace(transfer->slot, transfer->queue->bound ? peer : kUnbound);
  }
  DropStaleArrivals(peer, std::move(interrupted));
  for (Transfer* transfer : cut_off) {
    if (transfer->has_receipt) {
      Finish(*transfer);
    } else if (broken_.ok() && transfer->sources.size() > 1 && !IsOvertaken(*transfer)) {
      transfer->begun_bytes = transfer->region->local().size;
      transfer->region.reset();
      transfer->offer.reset();
      transfer->peer = -1;
      FindSend(*transfer);
    } else {
      Fail(*transfer, cause);
    }
  }
  for (const auto& [key, target] : targets_) {
    if (key.second == peer) target.queue->error.Update(cause);
  }
  FailReceivesWithoutSource();
}

// What arrived whole stays for a later receive, unless it would take the place of a lost transfer.
void Group::DropStaleArrivals(int peer, std::set<Key> interrupted) {
  std::erase_if(arrivals_, [&](const auto& each) {
    const auto& [key, arrival] = each;
    if (arrival.peer != peer) return false;
    if (arrival.header.kind == Kind::kOffer) interrupted.insert(key);
    return interrupted.contains(key);
  });
}

void Group::FailReceivesWithoutSource() {
  std::erase_if(receives_, [&](const auto& each) {
    Transfer& receive = *each.second;
    const auto alive = [&](int peer) { return connections_[peer]->error().ok(); };
    if (std::any_of(receive.sources.begin(), receive.sources.end(), alive)) return false;
    Fail(receive, connections_[receive.sources.front()]->error());
    return true;
  });
}

absl::Status Group::Break(const absl::Status& cause) {
  if (!broken_.ok()) return broken_;
  broken_ = absl::UnavailableError(cause.message());
  // The reason of the first rank to give up is passed on unchanged.
  const std::string reason = absl::StrContains(cause.message(), kGaveUp)
                                 ? std::string(cause.message())
                                 : absl::StrCat("rank ", rank_, kGaveUp, cause.message());
  for (const std::unique_ptr<PeerConnection>& connection : connections_) {
    if (connection != nullptr) connection->GiveUp(reason);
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
  if (!connections_[run.peer]->IsDoneWith(run.message)) return false;
  return !queue.bound || std::none_of(registered_.begin(), registered_.end(), [](const auto& each) {
    return each.second->bound_sender == std::this_thread::get_id();
  });
}

absl::Status Group::WaitUntil(Dispatcher::Lock& lock, std::optional<Duration> timeout,
                              const char* what, const Queue* queue,
                              const std::function<bool()>& done) {
  Time now = std::chrono::steady_clock::now();
  const Time deadline = timeout ? now + *timeout : kNever;
  Time next_probe = now + kProbeInterval;
  // The dispatcher handles more completions before it returns, and those can undo what was waited
  // for.
  do {
    if (now >= next_probe) {
      next_probe = now + kProbeInterval;
      for (const std::unique_ptr<PeerConnection>& connection : connections_) {
        if (connection != nullptr) connection->Probe();
      }
    }
    if (dispatcher_->WaitUntil(lock, std::min(deadline, next_probe), done)) return absl::OkStatus();
    now = std::chrono::steady_clock::now();
  } while (now < deadline);
  return Break(absl::DeadlineExceededError(absl::StrCat(
      "Timed out waiting ", timeout.value_or(Duration()) / std::chrono::milliseconds(1), "ms for ",
      what, " operation to complete", queue != nullptr ? DescribePending(*queue) : "")));
}

absl::StatusOr<std::optional<int>> Group::Wait(Queue& queue, std::optional<Duration> timeout,
                                               const char* what) {
  Dispatcher::Lock lock = dispatcher_->Hold();
  METAROCE_RETURN_IF_ERROR(
      WaitUntil(lock, timeout, what, &queue, [&] { return MayReturn(queue); }));
  if (std::exchange(queue.aborted, false)) return std::nullopt;
  if (queue.finished.empty()) return Break(queue.error);
  const int peer = queue.finished.front().peer;
  if (--queue.finished.front().count == 0) queue.finished.pop_front();
  return peer;
}

void Group::Abort(Queue& queue) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  queue.aborted = true;
  dispatcher_->Wake();
}

// Ending a connection restarts receives with other sources, so the queue's are removed before that.
void Group::Forget(Queue& queue) {
  const Dispatcher::Lock lock = dispatcher_->Hold();
  std::erase_if(targets_, [&](const auto& each) { return each.second.queue == &queue; });
  if (queue.pending.empty()) return;
  std::erase_if(receives_, [&](const auto& each) { return each.second->queue == &queue; });
  std::erase_if(registered_, [&](const auto& each) { return each.second->queue == &queue; });
  for (const Transfer& transfer : std::exchange(queue.pending, {})) {
    if (!transfer.region) continue;
    PeerConnection& connection = *connections_[transfer.peer];
    if (transfer.offer) {
      connection.GiveUp(
          absl::StrCat("rank ", rank_, " destroyed a buffer while receiving into it"));
    } else {
      connection.Send({.kind = Kind::kWithdraw, .id = transfer.id});
    }
  }
}

}  // namespace metaroce::gloo_transport
