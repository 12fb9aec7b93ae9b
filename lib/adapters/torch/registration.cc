// The native half of the Python package metaroce_torch, which calls it through ctypes.

#include <cstdint>
#include <memory>
#include <string>
#include <torch/csrc/distributed/c10d/GlooDeviceFactory.hpp>

#include "metaroce/counters.h"
#include "metaroce/gloo.h"

namespace metaroce {
namespace {

using GlooDevice = std::shared_ptr<gloo::transport::Device>;

// Python owns it.
std::weak_ptr<gloo::transport::Device> latest_device;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// Makes PyTorch open our device when it is asked for an interface called `name`. It reads
// GLOO_DEVICE_TRANSPORT only once, so a transport of another name would take over all groups.
// Instead this stands in for the default, and passes each other request on to TCP.
void metaroce_torch_register(const char* name) {
  // What follows the interface depends on PyTorch's release.
  const auto create = [ours = std::string(name)](const std::string& interface,
                                                 const auto&... rest) -> GlooDevice {
    if (interface != ours) return c10d::GlooDeviceRegistry()->Create("TCP", interface, rest...);
    GlooDevice device = CreateGlooDevice();
    latest_device = device;
    return device;
  };
  c10d::GlooDeviceRegistry()->Register("LINUX", create, c10::REGISTRY_PREFERRED);
}

// Calls `report` for each counter. Those of the planes are summed.
void metaroce_torch_counters(void (*report)(const char* name, uint64_t value)) {
  const GlooDevice device = latest_device.lock();
  const Counters counters = device ? GlooCounters(*device) : Counters{};
  for (const CounterInfo& info : DescribeCounters()) {
    report(std::string(info.name).c_str(), counters.*info.member);
  }
  PlaneCounters total;
  for (const PlaneCounters& plane : counters.planes) {
    total.bytes_sent += plane.bytes_sent;
    total.bytes_received += plane.bytes_received;
  }
  report("bytes_sent", total.bytes_sent);
  report("bytes_received", total.bytes_received);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace metaroce
