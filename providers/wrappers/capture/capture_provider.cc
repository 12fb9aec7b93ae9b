// Each burst is written as it passes, with no buffer in between, so that the file is up to date
// when a program hangs or is killed.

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
  CaptureProvider(std::unique_ptr<Provider> inner, capture::PcapFile file)
      : ProviderWrapper(std::move(inner)), file_(std::move(file)), headers_(info()) {}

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
    counters.capture_drops += datagrams_ - file_.frames();
  }

 private:
  void Record(Time now, std::span<const Datagram> datagrams, capture::Direction direction) {
    datagrams_ += datagrams.size();
    if (file_.ended()) return;
    for (const Datagram& datagram : datagrams) {
      file_.Add(clock_start_ + now.time_since_epoch(), headers_.For(datagram, direction),
                datagram.bytes);
    }
    file_.Flush();
  }

  capture::PcapFile file_;
  capture::OuterHeaders headers_;
  uint64_t datagrams_ = 0;
  // The date at which the steady clock read zero. A simulation's clock is taken to start then too.
  Duration clock_start_ = std::chrono::system_clock::now().time_since_epoch() -
                          std::chrono::steady_clock::now().time_since_epoch();
};

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> WithCapture(std::unique_ptr<Provider> inner,
                                                      const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(capture::PcapFile file,
                            capture::PcapFile::Create(config.capture, config.capture_limit_bytes));
  return std::make_unique<CaptureProvider>(std::move(inner), std::move(file));
}

}  // namespace metaroce
