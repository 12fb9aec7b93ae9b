// transfer [PLANE PLANE]: writes 1 MiB from one device to another, with the METAROCE_* settings.
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <utility>
#include <vector>

#include "metaroce/metaroce.h"

namespace {

metaroce::Device Open(const char* plane) {
  metaroce::Config config = metaroce::ConfigFromEnvironment().value();
  if (plane != nullptr) config.planes = {plane};
  auto device = metaroce::Device::Open(config);
  if (device.ok()) return *std::move(device);
  std::cerr << device.status() << '\n';
  std::exit(1);
}

struct End {
  metaroce::Device device;
  metaroce::ProtectionDomain domain = device.CreateProtectionDomain();
  metaroce::CompletionQueue cq = device.CreateCompletionQueue().value();
  metaroce::QueuePair qp = domain.CreateQueuePair(cq).value();
};

}  // namespace

int main(int argc, char** argv) {
  End a = {Open(argc == 3 ? argv[1] : nullptr)};
  End b = {Open(argc == 3 ? argv[2] : nullptr)};
  absl::Status status = a.qp.Connect(b.qp.address());
  status.Update(b.qp.Connect(a.qp.address()));

  std::vector<int> source(1 << 18);
  std::iota(source.begin(), source.end(), 1);
  std::vector<int> target(source.size());
  auto from = a.domain.Register(source).value();
  auto to = b.domain.Register(target, metaroce::Access::kRemoteWrite).value();

  if (status.ok()) status = a.qp.Write(from, to.remote());
  if (status.ok()) status = a.cq.Wait().value().cause;
  if (status.ok() && target != source) status = absl::DataLossError("the copy differs");
  std::cout << status << " on " << a.device.config().provider << '\n';
  return status.ok() ? 0 : 1;
}
