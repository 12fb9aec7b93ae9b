#include "bench/validate/links.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::validate {
namespace {

// Longer writes are no faster, and a slow plane would take long to finish them.
constexpr uint64_t kMaxWriteBytes = 1 << 20;
constexpr uint64_t kMaxPendingBytes = 8 << 20;
constexpr uint64_t kMaxPendingWrites = 32;

uint64_t Depth(uint64_t bytes) { return std::min(kMaxPendingWrites, kMaxPendingBytes / bytes); }

uint8_t TestByte(int rank, size_t offset) { return TestWord(rank, offset) >> 24; }

struct Sent {
  uint64_t writes = 0;
  double gbps = 0;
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
    return outbound_->Connect(receiver);
  }

  absl::Status Measure(uint64_t bytes, Duration duration, std::vector<LinkFigure>& figures) {
    const int behind = Behind();
    for (size_t i = 0; i < Depth(bytes) * bytes; ++i) target_[i] = ~TestByte(behind, i);
    METAROCE_RETURN_IF_ERROR(ranks_.Barrier());
    const absl::StatusOr<Sent> result = failure_.ok() ? Stream(bytes, duration) : failure_;
    failure_ = result.status();
    const Sent sent = result.value_or(Sent{});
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

 private:
  int Ahead(int rank) const { return (rank + distance_) % ranks_.size(); }
  int Behind() const { return (ranks_.rank() + ranks_.size() - distance_) % ranks_.size(); }

  absl::StatusOr<Sent> Stream(uint64_t bytes, Duration duration) {
    const Time start = std::chrono::steady_clock::now();
    const uint64_t depth = Depth(bytes);
    Duration elapsed = Duration::zero();
    uint64_t posted = 0;
    uint64_t done = 0;
    do {
      for (; elapsed < duration && posted - done < depth; ++posted) {
        const uint64_t offset = posted % depth * bytes;
        METAROCE_RETURN_IF_ERROR(
            outbound_->Write(source_region_->Slice(offset, bytes), remote_.Slice(offset, bytes)));
      }
      // Half, so that the others still wait to hear of it.
      METAROCE_ASSIGN_OR_RETURN(const Completion completion, cq_->Wait(ranks_.timeout() / 2));
      METAROCE_RETURN_IF_ERROR(completion.cause);
      ++done;
      elapsed = std::chrono::steady_clock::now() - start;
    } while (done < posted);
    return Sent{.writes = done, .gbps = 8.0 * done * bytes / elapsed.count()};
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
  absl::Status failure_;
};

}  // namespace

absl::StatusOr<std::vector<LinkFigure>> SweepLinks(Device& device, Ranks& ranks,
                                                   const Sweeps& sweeps, PlaneChoice plane) {
  std::vector<LinkFigure> figures;
  for (int distance = 1; distance <= std::min(2, ranks.size() - 1); ++distance) {
    RingMember member(ranks, distance, plane);
    METAROCE_RETURN_IF_ERROR(member.Connect(device));
    for (const uint64_t bytes : sweeps.Sizes(kMaxWriteBytes)) {
      METAROCE_RETURN_IF_ERROR(member.Measure(bytes, sweeps.duration, figures));
    }
  }
  return figures;
}

}  // namespace metaroce::validate
