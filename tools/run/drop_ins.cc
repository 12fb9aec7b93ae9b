#include "tools/run/drop_ins.h"

#include <net/if.h>

#include <array>
#include <cstdlib>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/interfaces.h"
#include "base/status.h"
#include "metaroce/device.h"
#include "metaroce/settings.h"
#include "providers/module/loader.h"

namespace metaroce::run {
namespace {

constexpr std::array kLibraries = {"libibverbs.so.1", "librdmacm.so.1"};

std::string Current(const char* variable) {
  return std::string(absl::NullSafeStringView(std::getenv(variable)));
}

// An empty entry of LD_LIBRARY_PATH would mean the working directory.
std::string List(std::vector<std::string> entries) {
  std::erase(entries, "");
  return absl::StrJoin(entries, ":");
}

struct MpiChoice {
  const char* name;
  std::string_view ours;
  std::string_view as_good;
  // Whether another value picks another network, with which our other values would clash.
  bool decisive;
};

constexpr std::array<MpiChoice, 7> kMpiChoices = {{
    {"OMPI_MCA_pml", "cm", "", true},
    {"OMPI_MCA_mtl", "ofi", "", true},
    {"OMPI_MCA_mtl_ofi_provider_include", "verbs", "verbs;ofi_rxm", true},
    {"FI_PROVIDER", "verbs", "verbs;ofi_rxm", true},
    // One-sided calls and offloaded collectives have networks of their own.
    {"OMPI_MCA_btl", "self", "self,vader", false},
    {"OMPI_MCA_coll", "^hcoll,ucc", "", false},
    // With no BTL to the peers, rdma would complain at each new window before it gave way.
    {"OMPI_MCA_osc", "^ucx,rdma", "pt2pt", false},
}};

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

absl::StatusOr<std::filesystem::path> FindDropIns() {
  METAROCE_ASSIGN_OR_RETURN(std::filesystem::path directory, internal::PrivateDirectory());
  for (const char* library : kLibraries) {
    if (std::error_code error; std::filesystem::exists(directory / library, error)) continue;
    return absl::NotFoundError(absl::StrCat(
        "there is no ", (directory / library).string(),
        "; do ./run build, which makes it if you have libibverbs-dev and librdmacm-dev"));
  }
  return directory;
}

bool LoaderTakes(const std::filesystem::path& path) {
  return path.native().find_first_of(" :;$") == std::string::npos;
}

NamedValues LoaderVariables(const std::filesystem::path& directory, bool preload) {
  NamedValues variables = {{"LD_LIBRARY_PATH", List({directory, Current("LD_LIBRARY_PATH")})}};
  if (!preload) return variables;
  // What the user preloads stays ahead of ours: it may be an allocator, or wrap the verbs calls.
  std::vector<std::string> libraries = {Current("LD_PRELOAD")};
  for (const char* library : kLibraries) libraries.push_back(directory / library);
  variables.emplace_back("LD_PRELOAD", List(libraries));
  // A program built with GCC's AddressSanitizer refuses to start behind any preloaded library,
  // lest that replace malloc(). Ours do not.
  variables.emplace_back("ASAN_OPTIONS",
                         List({"verify_asan_link_order=0", Current("ASAN_OPTIONS")}));
  return variables;
}

MpiVariables ChooseMpiVariables() {
  MpiVariables result;
  bool overruled = false;
  for (const MpiChoice& choice : kMpiChoices) {
    const std::string value = Current(choice.name);
    if (value.empty()) {
      result.missing.emplace_back(choice.name, choice.ours);
    } else if (value != choice.ours && value != choice.as_good) {
      result.bypasses.push_back(absl::StrCat(choice.name, "=", value));
      overruled = overruled || choice.decisive;
    }
  }
  if (overruled) {
    result.missing.clear();
  } else if (Current("FI_VERBS_IFACE").empty()) {
    // Otherwise ranks listen on different planes, between which there may be no route.
    const std::string interface = InterfaceOfFirstPlane();
    if (!interface.empty()) result.missing.emplace_back("FI_VERBS_IFACE", interface);
  }
  return result;
}

}  // namespace metaroce::run
