// Each burst is written as it passes, with no buffer in between, so that the file is up to date
// when a program hangs or is killed. The shards of a device share the file. A datagram is written
// before it is sent and after it is received, so a cause precedes its effect in the file, though
// each record has the time at which its own shard last read the clock.

#include "providers/wrappers/capture/capture_provider.h"

#include <chrono>
#include <span>
#include <utility>

#include "base/status.h"
#include "providers/wrappers/capture/outer_headers.h"
#include "providers/wrappers/capture/pcap_file.h"
#include "providers/wrappers/wrapper.h"

namespace metaroce {
namespace {

class CaptureProvider final : public ProviderWrapper {
 public:
  CaptureProvider(std::unique_ptr<Provider> inner, std::shared_ptr<capture::PcapFile> file,
                  Duration clock_start)
      : ProviderWrapper(std::move(inner)),
        file_(std::move(file)),
        headers_(info()),
        clock_start_(clock_start) {}

  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Provider> shard, inner().OpenShard());
    return std::make_unique<CaptureProvider>(std::move(shard), file_, clock_start_);
  }

  // First, because a provider may change the bytes.
  void Send(Time now, std::span<const Datagram> datagrams) override {
    Record(now, datagrams, capture::Direction::kSent);
    inner().Send(now, datagrams);
  }

  std::span<const Datagram> Receive(Time now) override {
    const std::span<const Datagram> datagrams = inner().Receive(now);
    Record(now, datagrams, capture::Direction::kReceived);
    return datagrams;
  }

  void AddCounters(Counters& counters) const override {
    inner().AddCounters(counters);
    counters.capture_drops += drops_;
  }

 private:
  void Record(Time now, std::span<const Datagram> datagrams, capture::Direction direction) {
    drops_ += datagrams.size();
    if (datagrams.empty() || file_->ended()) return;
    records_.Clear();
    for (const Datagram& datagram : datagrams) {
      records_.Add(clock_start_ + now.time_since_epoch(), headers_.For(datagram, direction),
                   datagram.bytes);
    }
    drops_ -= file_->Write(records_);
  }

  const std::shared_ptr<capture::PcapFile> file_;
  capture::OuterHeaders headers_;
  // The date at which the steady clock read zero. A simulation's clock is taken to start then too.
  const Duration clock_start_;
  capture::PcapRecords records_;
  uint64_t drops_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> WithCapture(std::unique_ptr<Provider> inner,
                                                      const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(auto file,
                            capture::PcapFile::Create(config.capture, config.capture_limit_bytes));
  const Duration clock_start = std::chrono::system_clock::now().time_since_epoch() -
                               std::chrono::steady_clock::now().time_since_epoch();
  return std::make_unique<CaptureProvider>(std::move(inner), std::move(file), clock_start);
}

}  // namespace metaroce
