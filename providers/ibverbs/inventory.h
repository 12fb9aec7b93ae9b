// What RDMA devices this host has, and if none, why.

#ifndef METAROCE_PROVIDERS_IBVERBS_INVENTORY_H_
#define METAROCE_PROVIDERS_IBVERBS_INVENTORY_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "providers/ibverbs/framing.h"
#include "providers/ibverbs/objects.h"

namespace metaroce::ibverbs {

struct GidEntry {
  Source source = {};
  std::string interface = {};  // None on InfiniBand.
  bool active = true;          // Of its port.
};

struct DeviceEntry {
  std::string name = {};
  uint8_t ports = 1;
  std::vector<GidEntry> gids = {};
  // Why it cannot serve.
  absl::Status status = {};
};

// At least one.
absl::StatusOr<std::vector<DeviceEntry>> ListDevices();
absl::StatusOr<Owned<ibv_context>> OpenContext(const std::string& name);
// Those that an address vector can name.
std::vector<GidEntry> ListGids(ibv_context* context);

// For when libibverbs lists no device. It looks at sys/ and dev/ under `root`.
absl::Status ExplainNoDevices(const std::filesystem::path& root);

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_INVENTORY_H_
