#include "tools/validate/run.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status.h"

namespace metaroce::validate {
namespace {

// Longer writes are no faster, and a slow plane would take long to finish them.
constexpr uint64_t kMaxWriteBytes = 1 << 20;
constexpr uint64_t kMaxPendingBytes = 8 << 20;
constexpr uint64_t kMaxPendingWrites = 32;
// A stream without an ack for this long has met a fault, or a rank that is stopped.
constexpr Duration kSilence = std::chrono::seconds(2);
constexpr int kMaxTries = 3;
// Pings that measure loss: as many as `ping` sends, and few enough at once for any socket.
constexpr uint32_t kPings = 1000;
constexpr Duration kBetweenPings = std::chrono::microseconds(200);
constexpr uint32_t kMaxPendingPings = 128;

uint64_t Depth(uint64_t bytes) { return std::min(kMaxPendingWrites, kMaxPendingBytes / bytes); }

uint8_t TestByte(int rank, size_t offset) { return TestWord(rank, offset) >> 24; }

struct Sent {
  uint64_t writes = 0;
  double gbps = 0;
  bool paused = false;  // If so, writes may still be pending, and the rate means nothing.
};

// One rank's part in a ring: it writes to the rank `distance` ahead, and is written to from behind.
class RingMember {
 public:
  RingMember(Ranks& ranks, int distance, PlaneChoice plane)
      : ranks_(ranks), distance_(distance), plane_(plane) {
    for (size_t i = 0; i < source_.size(); ++i) source_[i] = TestByte(ranks.rank(), i);
  }

  absl::Status Connect(Device& device) {
    QueuePairOptions options = {.transport = device.config().transport};
    // A `timeout` that the user has set replaces kSilence.
    if (options.transport->timeout != TransportConfig().timeout)
      silence_ = options.transport->timeout;
    if (plane_) {
      options.transport->wiring = {};
      options.transport->wiring[*plane_] = kPlanarWiring[*plane_];
    }
    ProtectionDomain domain = device.CreateProtectionDomain();
    METAROCE_ASSIGN_OR_RETURN(cq_, device.CreateCompletionQueue());
    METAROCE_ASSIGN_OR_RETURN(source_region_, domain.Register(source_));
    METAROCE_ASSIGN_OR_RETURN(target_region_,
                              domain.Register(target_, Access::kLocalWrite | Access::kRemoteWrite));
    METAROCE_ASSIGN_OR_RETURN(outbound_, domain.CreateQueuePair(*cq_, options));
    METAROCE_ASSIGN_OR_RETURN(inbound_, domain.CreateQueuePair(*cq_, options));
    const RemoteBuffer ours = target_region_->remote();
    METAROCE_ASSIGN_OR_RETURN(
        const std::vector<Fields> all,
        ranks_.Share({outbound_->address().Serialize(), inbound_->address().Serialize(),
                      absl::StrCat(ours.address), absl::StrCat(ours.key)}));
    const Fields& ahead = all[Ahead(ranks_.rank())];
    remote_ = {ReadFigure<uint64_t>(ahead[2]), kMaxPendingBytes, ReadFigure<uint32_t>(ahead[3])};
    METAROCE_ASSIGN_OR_RETURN(const Address sender, Address::Parse(all[Behind()][0]));
    METAROCE_ASSIGN_OR_RETURN(const Address receiver, Address::Parse(ahead[1]));
    METAROCE_RETURN_IF_ERROR(inbound_->Connect(sender));
    METAROCE_RETURN_IF_ERROR(outbound_->Connect(receiver));
    mtu_of_links_ = outbound_->mtu();
    if (plane_ && !device.plane_states()[*plane_].up) {
      failure_ = absl::UnavailableError(absl::StrCat("its port is down on rank ", ranks_.rank()));
    }
    return absl::OkStatus();
  }

  absl::Status Measure(uint64_t bytes, Duration duration, std::vector<LinkFigure>& figures) {
    const int behind = Behind();
    METAROCE_ASSIGN_OR_RETURN(const Sent sent, StreamUndisturbed(bytes, duration));
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> streams,
                              ranks_.Share({absl::StrCat(sent.writes), absl::StrCat(sent.gbps),
                                            std::string(failure_.message())}));
    const uint64_t slots = std::min(ReadFigure<uint64_t>(streams[behind][0]), Depth(bytes));
    uint64_t wrong = 0;
    for (size_t i = 0; i < slots * bytes; ++i) wrong += target_[i] != TestByte(behind, i) ? 1 : 0;
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> checks,
                              ranks_.Share({absl::StrCat(wrong)}));
    for (int from = 0; from < ranks_.size(); ++from) {
      figures.push_back({.from = from,
                         .to = Ahead(from),
                         .plane = plane_,
                         .bytes = bytes,
                         .gbps = ReadFigure<double>(streams[from][1]),
                         .wrong = ReadFigure<uint64_t>(checks[Ahead(from)][0]),
                         .error = streams[from][2]});
    }
    return absl::OkStatus();
  }

  // Adds to the figures of the last Measure(). Writes would not do to measure loss, since they find
  // a link's rate by filling its queue.
  absl::Status Inspect(const Options& options, std::span<LinkFigure> figures) {
    // Loss that the user puts on every plane tests the transport, and hides the network's own.
    const Faults& faults = options.config.faults;
    const bool injects = faults.loss + faults.corrupt > 0 && faults.planes == Faults().planes;
    const Fields yes = {"injects"};
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> injecting,
                              ranks_.Share(injects ? yes : Fields{""}));
    const bool measures = std::ranges::count(injecting, yes) == 0;
    METAROCE_ASSIGN_OR_RETURN(double loss, measures ? MeasureLoss() : 0.0);
    // A rank may have been stopped, or a queue still draining.
    METAROCE_RETURN_IF_ERROR(ranks_.Barrier());
    if (loss > options.thresholds.loss) {
      METAROCE_ASSIGN_OR_RETURN(const double again, MeasureLoss());
      loss = std::min(loss, again);
    }
    const uint32_t mtu = outbound_->mtu();
    METAROCE_ASSIGN_OR_RETURN(
        const std::vector<Fields> all,
        ranks_.Share({absl::StrCat(loss), absl::StrCat(mtu < mtu_of_links_ ? mtu : 0)}));
    for (LinkFigure& figure : figures) {
      if (measures && figure.error.empty()) figure.loss = ReadFigure<double>(all[figure.from][0]);
      figure.lowered_mtu = ReadFigure<uint32_t>(all[figure.from][1]);
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<double> MeasureLoss() {
    if (!failure_.ok()) return 0.0;
    const PingOptions ping = {.plane = static_cast<uint32_t>(plane_.value_or(0))};
    uint32_t sent = 0;
    uint32_t done = 0;
    uint32_t lost = 0;
    // Each lost ping takes its whole timeout, and heavy loss needs few to show.
    const auto has_more = [&] { return sent < kPings && lost < kPings / 10; };
    for (Time next = Now(); has_more() || done < sent;) {
      const bool may_send = has_more() && sent - done < kMaxPendingPings;
      if (may_send && Now() >= next) {
        METAROCE_RETURN_IF_ERROR(outbound_->Ping(ping));
        ++sent;
        next = Now() + kBetweenPings;
      }
      const absl::StatusOr<Completion> completion = cq_->Wait(kBetweenPings);
      if (absl::IsDeadlineExceeded(completion.status())) continue;
      METAROCE_RETURN_IF_ERROR(completion.status());
      ++done;
      lost += completion->ok() ? 0 : 1;
    }
    return static_cast<double>(lost) / sent;
  }

  int Ahead(int rank) const { return (rank + distance_) % ranks_.size(); }
  int Behind() const { return (ranks_.rank() + ranks_.size() - distance_) % ranks_.size(); }

  // A rank that is stopped looks like a plane that is cut. But once all ranks have passed a
  // barrier, none is stopped, so a stream that is still silent has failed. Otherwise all measure
  // again.
  absl::StatusOr<Sent> StreamUndisturbed(uint64_t bytes, Duration duration) {
    for (int tries = 1;; ++tries) {
      for (size_t i = 0; i < Depth(bytes) * bytes; ++i) target_[i] = ~TestByte(Behind(), i);
      METAROCE_RETURN_IF_ERROR(ranks_.Barrier());
      const absl::StatusOr<Sent> result = failure_.ok() ? Stream(bytes, duration) : failure_;
      failure_ = result.status();
      METAROCE_RETURN_IF_ERROR(ranks_.Barrier());
      if (failure_.ok()) failure_ = FinishPending();
      if (!failure_.ok()) outbound_->Abort();
      const Sent sent = failure_.ok() ? *result : Sent{};
      const Fields paused = {"paused"};
      METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> all,
                                ranks_.Share(sent.paused ? paused : Fields{""}));
      if (tries == kMaxTries || std::count(all.begin(), all.end(), paused) == 0) return sent;
    }
  }

  absl::StatusOr<Sent> Stream(uint64_t bytes, Duration duration) {
    const Time start = Now();
    const uint64_t depth = Depth(bytes);
    Duration elapsed = Duration::zero();
    Sent sent;
    do {
      for (; elapsed < duration && pending_ < depth; ++pending_, ++sent.writes) {
        const uint64_t offset = sent.writes % depth * bytes;
        METAROCE_RETURN_IF_ERROR(
            outbound_->Write(source_region_->Slice(offset, bytes), remote_.Slice(offset, bytes)));
      }
      METAROCE_ASSIGN_OR_RETURN(const bool completed, AwaitWrite());
      const Duration before = std::exchange(elapsed, Now() - start);
      // This rank may have been stopped itself.
      sent.paused = sent.paused || !completed || elapsed - before >= silence_;
      if (!completed) break;
    } while (pending_ > 0);
    sent.gbps = 8.0 * (sent.writes - pending_) * bytes / elapsed.count();
    return sent;
  }

  absl::Status FinishPending() {
    while (pending_ > 0) {
      const uint64_t late_before = outbound_->counters().acks_too_old;
      METAROCE_ASSIGN_OR_RETURN(const bool completed, AwaitWrite());
      if (completed) continue;
      return absl::UnavailableError(
          absl::StrCat("rank ", Ahead(ranks_.rank()),
                       outbound_->counters().acks_too_old > late_before
                           ? " answers too late: its acks take over max_ack_age round trips; "
                             "shorten the queue on the way"
                           : " answers over TCP, but acknowledges no write; a firewall, NAT or a "
                             "missing route may stop UDP, and `metaroce ping` tells which"));
    }
    return absl::OkStatus();
  }

  // Returns false if the link falls silent first. On a slow one a write may take much longer.
  absl::StatusOr<bool> AwaitWrite() {
    // Half, so that the other ranks have not yet timed out when we report it.
    const Time deadline = Now() + ranks_.timeout() / 2;
    const Duration slice = std::min(silence_, ranks_.timeout() / 2) / 2;
    for (std::optional<uint64_t> before; Now() < deadline;) {
      const absl::StatusOr<Completion> completion = cq_->Wait(slice);
      if (!absl::IsDeadlineExceeded(completion.status())) {
        METAROCE_RETURN_IF_ERROR(completion.status());
        METAROCE_RETURN_IF_ERROR(completion->cause);
        --pending_;
        return true;
      }
      const Counters counters = outbound_->counters();
      const uint64_t acks = counters.acks_received - counters.acks_too_old;
      if (std::exchange(before, acks) == acks) break;
    }
    return false;
  }

  Ranks& ranks_;
  int distance_;
  PlaneChoice plane_;
  std::vector<uint8_t> source_ = std::vector<uint8_t>(kMaxPendingBytes);
  std::vector<uint8_t> target_ = std::vector<uint8_t>(kMaxPendingBytes);
  std::optional<CompletionQueue> cq_;
  std::optional<MemoryRegion> source_region_;
  std::optional<MemoryRegion> target_region_;
  std::optional<QueuePair> outbound_;
  std::optional<QueuePair> inbound_;
  RemoteBuffer remote_;
  Duration silence_ = kSilence;
  uint32_t mtu_of_links_ = 0;
  uint64_t pending_ = 0;
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<std::vector<LinkFigure>> SweepLinks(Device& device, Ranks& ranks,
                                                   const Options& options, PlaneChoice plane) {
  const Sweeps& sweeps = options.sweeps;
  std::vector<LinkFigure> figures;
  for (int distance = 1; distance <= std::min(2, ranks.size() - 1); ++distance) {
    RingMember member(ranks, distance, plane);
    METAROCE_RETURN_IF_ERROR(member.Connect(device));
    for (const uint64_t bytes : sweeps.Sizes(kMaxWriteBytes)) {
      METAROCE_RETURN_IF_ERROR(member.Measure(bytes, sweeps.duration, figures));
    }
    if (!plane && device.planes().size() > 1) continue;
    METAROCE_RETURN_IF_ERROR(member.Inspect(options, std::span(figures).last(ranks.size())));
  }
  return figures;
}

}  // namespace metaroce::validate
