#include "providers/ibverbs/planes.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace metaroce::ibverbs {
namespace {

// Lower is better.
auto Rank(const GidEntry& entry) {
  const IpAddress& gid = entry.source.gid;
  const bool link_local = IsIpv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe;
  return std::tuple(!entry.active, entry.source.network == Network::kRoceV1, link_local,
                    !IsIpv4(gid));
}

template <typename Predicate>
std::optional<PlaneChoice> BestGid(std::span<const DeviceEntry> devices, Predicate fits) {
  std::optional<PlaneChoice> choice;
  const GidEntry* best = nullptr;
  for (const DeviceEntry& device : devices) {
    for (const GidEntry& entry : device.gids) {
      if (!fits(entry) || (best != nullptr && Rank(entry) >= Rank(*best))) continue;
      best = &entry;
      choice = PlaneChoice{device.name, entry.source};
    }
  }
  return choice;
}

std::string Offer(std::span<const DeviceEntry> devices) {
  const auto name = [](std::string* out, const DeviceEntry& device) { *out += device.name; };
  return absl::StrCat("name each plane as DEVICE[:PORT[:GID_INDEX]], from ",
                      absl::StrJoin(devices, ", ", name));
}

absl::Status NoSuchGid(const std::string& name, const DeviceEntry& device) {
  const auto gid = [&](std::string* out, const GidEntry& entry) {
    const Source& source = entry.source;
    absl::StrAppendFormat(out, "%s:%d:%d (%s, %s)", device.name, source.port, source.gid_index,
                          DescribeAddress(source.gid), NameOf(source.network));
  };
  return absl::NotFoundError(absl::StrCat(
      "the plane '", name, "' has no GID; bring its interface up with an IP address",
      device.gids.empty() ? "" : ", or choose from ", absl::StrJoin(device.gids, ", ", gid)));
}

// `parts` are those of `name`, between its colons.
absl::StatusOr<PlaneChoice> ChooseOn(const DeviceEntry& device, const std::string& name,
                                     const std::vector<std::string>& parts) {
  uint32_t port = 0;
  uint32_t index = 0;
  if (parts.size() > 3 || (parts.size() > 1 && !absl::SimpleAtoi(parts[1], &port)) ||
      (parts.size() > 2 && !absl::SimpleAtoi(parts[2], &index))) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the plane '%s' is not DEVICE[:PORT[:GID_INDEX]], such as %s:1:3", name, device.name));
  }
  METAROCE_RETURN_IF_ERROR(device.status);
  if (parts.size() > 1 && (port == 0 || port > device.ports)) {
    return absl::NotFoundError(
        absl::StrFormat("%s has no port %d; it has 1 to %d", device.name, port, device.ports));
  }
  std::optional<PlaneChoice> choice = BestGid({&device, 1}, [&](const GidEntry& entry) {
    return (parts.size() < 2 || entry.source.port == port) &&
           (parts.size() < 3 || entry.source.gid_index == index);
  });
  if (!choice) return NoSuchGid(name, device);
  return *std::move(choice);
}

absl::StatusOr<PlaneChoice> ChoosePlane(const std::string& name,
                                        std::span<const DeviceEntry> devices) {
  const std::vector<std::string> parts = absl::StrSplit(name, ':');
  for (const DeviceEntry& device : devices) {
    if (device.name == parts[0]) return ChooseOn(device, name, parts);
  }
  const std::optional<IpAddress> address = ParseIpAddress(name);
  std::optional<PlaneChoice> choice = BestGid(devices, [&](const GidEntry& entry) {
    return address ? entry.source.gid == *address : !name.empty() && entry.interface == name;
  });
  if (choice) return *std::move(choice);
  return absl::NotFoundError(absl::StrFormat(
      "'%s' is no RDMA device, nor an interface or address with a GID; %s", name, Offer(devices)));
}

}  // namespace

absl::StatusOr<std::vector<PlaneChoice>> ChoosePlanes(std::span<const std::string> names,
                                                      std::span<const DeviceEntry> devices) {
  // No RDMA device is confined to loopback, so none is a safe default.
  if (names.empty()) {
    return absl::InvalidArgumentError("the provider 'ibverbs' needs planes; " + Offer(devices));
  }
  if (names.size() > kMaxPlanes) {
    return absl::InvalidArgumentError(absl::StrCat("there can be at most ", kMaxPlanes, " planes"));
  }
  std::vector<PlaneChoice> planes;
  for (const std::string& name : names) {
    METAROCE_ASSIGN_OR_RETURN(PlaneChoice plane, ChoosePlane(name, devices));
    for (size_t i = 0; i < planes.size(); ++i) {
      if (planes[i].device != plane.device || planes[i].source != plane.source) continue;
      return absl::InvalidArgumentError(absl::StrFormat(
          "the planes '%s' and '%s' are the same GID of the same port; name it once", names[i],
          name));
    }
    planes.push_back(std::move(plane));
  }
  return planes;
}

}  // namespace metaroce::ibverbs
