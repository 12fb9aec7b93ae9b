// metaroce-describe TREE: writes the device's files while none of a run's processes has it open.

#include <infiniband/verbs.h>

#include <cstdlib>
#include <string>

#include "lib/adapters/sysfs/run_directory.h"
#include "lib/adapters/sysfs/tree.h"
#include "metaroce/settings.h"

namespace {

// Null if it fails, or if a program's own device could then fail: only udp has room for many.
ibv_context* OpenUnnoticed(ibv_device* device) {
  const absl::StatusOr<metaroce::Config> config = metaroce::ConfigFromEnvironment();
  if (!config.ok() || config->provider != "udp") return nullptr;
  unsetenv(metaroce::sysfs::kRunVariable);
  unsetenv("METAROCE_REPORT");
  setenv("METAROCE_STAT", "off", 1);
  if (!config->capture.empty()) setenv("METAROCE_CAPTURE", "/dev/null", 1);
  // Devices take their UDP ports from the two ends of the range.
  constexpr uint32_t kHalfRange = 128;
  const uint32_t port = config->udp_port;
  setenv("METAROCE_UDP_PORT",
         std::to_string(port > kHalfRange * 2 ? port - kHalfRange : port + kHalfRange).c_str(), 1);
  return ibv_open_device(device);
}

}  // namespace

int main(int argc, char** argv) {
  setenv("METAROCE_LOG", "off", 1);
  ibv_device** const devices = ibv_get_device_list(nullptr);
  if (argc != 2 || devices == nullptr || devices[0] == nullptr) return EXIT_FAILURE;
  metaroce::sysfs::Describe(argv[1], devices[0], OpenUnnoticed(devices[0]));
  // The device has no peer to linger for.
  std::_Exit(EXIT_SUCCESS);
}
