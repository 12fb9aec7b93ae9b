// Writes a greeting from one queue pair into memory behind another.
#include <iostream>
#include <string>

#include "metaroce/metaroce.h"

int main() {
  auto device = metaroce::Device::Open().value();
  auto domain = device.CreateProtectionDomain();
  auto cq = device.CreateCompletionQueue().value();
  auto a = domain.CreateQueuePair(cq).value();
  auto b = domain.CreateQueuePair(cq).value();
  absl::Status status = a.Connect(b.address());  // Between hosts, swap these over a Channel.
  status.Update(b.Connect(a.address()));

  std::string source = "Hello over MetaRoCE";
  std::string target(source.size(), '.');
  auto from = domain.Register(source).value();
  auto to = domain.Register(target, metaroce::Access::kRemoteWrite).value();

  if (status.ok()) status = a.Write(from, to.remote());
  if (status.ok()) status = cq.Wait().value().cause;
  std::cout << (status.ok() ? target : status.ToString()) << '\n';
  return status.ok() ? 0 : 1;
}
