// A congestion controller in the manner of TCP Hybla (§6.2), and a transfer that uses it.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

#include "metaroce/metaroce.h"

// The baseline gains ε packets each round trip, so a long path grows slowly. This scales ε with the
// RTT, which gives every path the same gain each second.
class Hybla final : public metaroce::CongestionController {
 public:
  static constexpr size_t kRounds = 0;  // Our entry in Device::controller_counters().

  void Evaluate(metaroce::CongestionContext& qp) override {
    constexpr std::chrono::duration<double, std::micro> kShortPath(5);
    qp.parameters().epsilon = std::clamp(qp.signals().min_rtt / kShortPath, 1.0, 100.0);
    ++qp.counters()[kRounds];
  }
};

int main() {
  metaroce::Config config;
  config.transport.congestion_control = "hybla";
  metaroce::Environment environment;
  environment.controllers["hybla"] = [] { return std::make_unique<Hybla>(); };
  auto device = metaroce::Device::Open(config, std::move(environment)).value();

  auto domain = device.CreateProtectionDomain();
  auto cq = device.CreateCompletionQueue().value();
  auto a = domain.CreateQueuePair(cq).value();
  auto b = domain.CreateQueuePair(cq).value();
  absl::Status status = a.Connect(b.address());
  status.Update(b.Connect(a.address()));

  std::vector<int> source(4 << 20);
  std::iota(source.begin(), source.end(), 0);
  std::vector<int> target(source.size());
  auto from = domain.Register(source).value();
  auto to = domain.Register(target, metaroce::Access::kRemoteWrite).value();

  if (status.ok()) status = a.Write(from, to.remote());
  if (status.ok()) status = cq.Wait().value().cause;
  if (status.ok() && target != source) status = absl::DataLossError("the copy differs");
  if (!status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }
  std::cout << "Wrote 16 MiB in " << device.controller_counters()[Hybla::kRounds]
            << " rounds, and ended with a window of " << a.send_state().qwnd << " packets\n";
}
