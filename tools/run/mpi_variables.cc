#include "tools/run/mpi_variables.h"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/net/interfaces.h"
#include "metaroce/device.h"
#include "metaroce/settings.h"
#include "tools/run/drop_ins.h"

namespace metaroce::run {
namespace {

struct MpiChoice {
  const char* name;
  std::string_view ours;
  // Whether a value of the user's may send the traffic over another network.
  bool (*bypasses)(std::string_view value);
  // Whether our other values would then clash with it.
  bool decisive = false;
};

// Whether a list, in the form that Open MPI, UCX and libfabric share, lets in any of `names`.
bool Admits(std::string_view list, std::initializer_list<std::string_view> names) {
  const bool excludes = list.starts_with('^');
  const std::vector<std::string> listed =
      absl::StrSplit(std::string(list.substr(excludes ? 1 : 0)), absl::ByAnyChar(",;:"));
  return std::ranges::any_of(names, [&](std::string_view name) {
    return (std::ranges::count(listed, name) > 0) != excludes;
  });
}

bool AdmitsSockets(std::string_view list) { return Admits(list, {"tcp", "sockets", "udp"}); }
bool Never(std::string_view /*value*/) { return false; }

constexpr std::array<MpiChoice, 10> kMpiChoices = {{
    // UCX would send over TCP, wholly or in part, wherever it reckons that faster.
    {"UCX_TLS", "^tcp",
     [](std::string_view list) { return list == "all" || Admits(list, {"tcp"}); }},
    // A listener would take its port for both librdmacm and TCP, whose numbers are the same here.
    {"UCX_SOCKADDR_TLS_PRIORITY", "rdmacm", Never},
    {"FI_PROVIDER", "verbs", AdmitsSockets},
    // UCX, or libfabric in an Open MPI that lacks it.
    {"OMPI_MCA_pml", "ucx,cm", [](std::string_view list) { return Admits(list, {"ob1"}); }, true},
    // It would take UCX only on Mellanox's devices.
    {"OMPI_MCA_opal_common_ucx_devices", "any", Never},
    {"OMPI_MCA_mtl", "ofi", [](std::string_view list) { return !Admits(list, {"ofi"}); }, true},
    {"OMPI_MCA_mtl_ofi_provider_include", "verbs", AdmitsSockets, true},
    // One-sided calls and offloaded collectives have networks of their own.
    {"OMPI_MCA_btl", "self", [](std::string_view list) { return Admits(list, {"tcp"}); }},
    {"OMPI_MCA_coll", "^hcoll", [](std::string_view list) { return Admits(list, {"hcoll"}); }},
    // With no BTL to the peers, rdma would complain at each new window before it gave way.
    {"OMPI_MCA_osc", "^rdma", Never},
}};

bool IsMpiRank() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"},
                             [](const char* name) { return !Current(name).empty(); });
}

// Empty if it cannot be found.
std::string InterfaceOfFirstPlane() {
  const absl::StatusOr<Config> config = ConfigFromEnvironment();
  if (!config.ok() || config->planes.empty()) return "";
  const std::string& plane = config->planes[0];
  if (if_nametoindex(plane.c_str()) != 0) return plane;
  if (plane.find_first_of(".:") == std::string::npos) return "";

  // Only a device knows which address the other ways to name a plane stand for.
  const absl::StatusOr<Device> device =
      Device::Open({.planes = {plane}, .progress = Progress::kManual});
  if (!device.ok()) return "";
  const IpAddress address = device->endpoints()[0].host;
  return FindInterface(address).value_or(Interface()).labels[address];
}

}  // namespace

MpiVariables ChooseMpiVariables() {
  MpiVariables result;
  bool overruled = false;
  const std::string interface = InterfaceOfFirstPlane();
  // A job on real planes gains by shared memory within each host. Anything else may be on one host
  // alone, where next to nothing would go over MetaRoCE.
  const bool shares_memory = IsMpiRank() && !interface.empty() && interface != "lo";
  if (!shares_memory && Current("MPIR_CVAR_NOLOCAL").empty()) {
    result.missing.emplace_back("MPIR_CVAR_NOLOCAL", "1");
  }
  const bool on_libfabric =
      Current("OMPI_MCA_pml") == "cm" || Current("MPIR_CVAR_CH4_NETMOD") == "ofi";
  for (MpiChoice choice : kMpiChoices) {
    const std::string_view name = choice.name;
    if (name == "UCX_TLS" && !shares_memory) choice.ours = "^tcp,sm";
    if (name == "OMPI_MCA_osc" && on_libfabric) choice.ours = "^ucx,rdma";
    // With librdmacm, UCX needs a transport of verbs, which this user may have left out.
    if (name == "UCX_SOCKADDR_TLS_PRIORITY" && Admits(Current("UCX_TLS"), {"tcp"}))
      choice.ours = "tcp";
    const std::string value = Current(choice.name);
    if (value.empty()) {
      result.missing.emplace_back(choice.name, choice.ours);
    } else if (choice.bypasses(value)) {
      result.bypasses.push_back(absl::StrCat(choice.name, "=", value));
      overruled = overruled || choice.decisive;
    }
  }
  if (overruled) {
    std::erase_if(result.missing, [](const auto& ours) { return ours.first.starts_with("OMPI_"); });
  }
  // An MPI may link UCX and not use it. UCX's hooks on munmap() and brk() would still displace
  // those that tell libfabric when memory that it keeps registered has gone.
  if (on_libfabric && Current("UCX_MEM_EVENTS").empty()) {
    result.missing.emplace_back("UCX_MEM_EVENTS", "no");
  }
  // Otherwise ranks listen on different planes, between which there may be no route.
  if (Current("FI_VERBS_IFACE").empty() && !interface.empty()) {
    result.missing.emplace_back("FI_VERBS_IFACE", interface);
  }
  return result;
}

}  // namespace metaroce::run
