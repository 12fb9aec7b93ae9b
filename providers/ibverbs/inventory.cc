#include "providers/ibverbs/inventory.h"

#include <net/if.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::ibverbs {
namespace {

std::vector<std::string> NamesIn(const std::filesystem::path& directory, const char* prefix) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.starts_with(prefix)) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

absl::StatusOr<Owned<ibv_device*>> GetDeviceList() {
  Owned<ibv_device*> list(ibv_get_device_list(nullptr));
  if (list == nullptr || *list == nullptr) return ExplainNoDevices("/");
  // Opening the drop-in's device would come back here, under its lock.
  if (std::strcmp(ibv_get_device_name(*list), "metaroce0") == 0) {
    return absl::FailedPreconditionError(
        "the provider 'ibverbs' needs rdma-core's libibverbs, and this process has MetaRoCE's "
        "drop-in, as under `metaroce run`; choose the provider 'udp', or run without the drop-in");
  }
  return list;
}

absl::StatusOr<Owned<ibv_context>> OpenListed(ibv_device* device) {
  const char* const name = ibv_get_device_name(device);
  if (device->transport_type == IBV_TRANSPORT_IWARP) {
    return absl::FailedPreconditionError(absl::StrCat(
        name, " is an iWARP device, which has no UD QPs; put it in RoCE mode, or choose another"));
  }
  Owned<ibv_context> context(ibv_open_device(device));
  if (context != nullptr) return context;
  if (IsOutOfDescriptors(errno)) return SystemError(absl::StrCat("open ", name));
  return absl::FailedPreconditionError(
      absl::StrCat("cannot open ", name, ": ", DescribeErrno(errno), "; see that /dev/infiniband/",
                   device->dev_name, " can be read and written, and that `ulimit -l` suffices"));
}

}  // namespace

absl::StatusOr<std::vector<DeviceEntry>> ListDevices() {
  METAROCE_ASSIGN_OR_RETURN(const Owned<ibv_device*> list, GetDeviceList());
  std::vector<DeviceEntry> devices;
  for (ibv_device** each = list.get(); *each != nullptr; ++each) {
    const absl::StatusOr<Owned<ibv_context>> context = OpenListed(*each);
    devices.push_back({.name = ibv_get_device_name(*each), .status = context.status()});
    ibv_device_attr attributes;
    if (!context.ok() || ibv_query_device(context->get(), &attributes) != 0) continue;
    devices.back().ports = attributes.phys_port_cnt;
    devices.back().gids = ListGids(context->get());
  }
  return devices;
}

absl::StatusOr<Owned<ibv_context>> OpenContext(const std::string& name) {
  METAROCE_ASSIGN_OR_RETURN(const Owned<ibv_device*> list, GetDeviceList());
  for (ibv_device** each = list.get(); *each != nullptr; ++each) {
    if (ibv_get_device_name(*each) == name) return OpenListed(*each);
  }
  return absl::NotFoundError(absl::StrCat("the RDMA device ", name, " has just been removed"));
}

std::vector<GidEntry> ListGids(ibv_context* context) {
  // The call fails unless there is room for every entry in use.
  std::vector<ibv_gid_entry> table(256);
  ssize_t count = 0;
  while ((count = ibv_query_gid_table(context, table.data(), table.size(), 0)) == -EINVAL &&
         table.size() < 65536) {
    table.resize(4 * table.size());
  }
  table.resize(std::max<ssize_t>(count, 0));

  std::vector<GidEntry> gids;
  ibv_port_attr port = {};
  for (const ibv_gid_entry& entry : table) {
    if (entry.gid_index > UINT8_MAX || entry.port_num > UINT8_MAX) continue;
    Source source = {.gid_index = static_cast<uint8_t>(entry.gid_index),
                     .port = static_cast<uint8_t>(entry.port_num)};
    std::memcpy(source.gid.data(), entry.gid.raw, sizeof(IpAddress));
    source.network = NetworkOf(source.gid, entry.gid_type);
    if ((gids.empty() || gids.back().source.port != source.port) &&
        ibv_query_port(context, source.port, &port) != 0) {
      continue;
    }
    std::array<char, IF_NAMESIZE> interface = {};
    if (entry.ndev_ifindex != 0) if_indextoname(entry.ndev_ifindex, interface.data());
    gids.push_back({source, interface.data(), port.state == IBV_PORT_ACTIVE});
  }
  return gids;
}

absl::Status ExplainNoDevices(const std::filesystem::path& root) {
  const std::string names = absl::StrJoin(NamesIn(root / "sys/class/infiniband", ""), ", ");
  if (names.empty()) {
    return absl::NotFoundError(
        "this host has no RDMA device; load the NIC's kernel module, such as mlx5_ib, or make a "
        "soft-RoCE device: modprobe rdma_rxe; rdma link add rxe0 type rxe netdev INTERFACE");
  }
  const char* why = "libibverbs has no provider library for that driver; install ibverbs-providers";
  if (NamesIn(root / "sys/class/infiniband_verbs", "uverbs").empty()) {
    why = "not the module that gives programs access; run: modprobe ib_uverbs";
  } else if (NamesIn(root / "dev/infiniband", "uverbs").empty()) {
    why = "/dev/infiniband has no uverbs file; give a container: --device /dev/infiniband";
  }
  return absl::FailedPreconditionError(absl::StrCat("the kernel has ", names, ", but ", why));
}

}  // namespace metaroce::ibverbs
