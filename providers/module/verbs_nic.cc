#include "providers/module/verbs_nic.h"

#include <filesystem>
#include <fstream>
#include <optional>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace metaroce::internal {
namespace {

struct VerbsNic {
  std::string family;  // As in librte-net-mlx5 and mlx5_ib.
  std::string driver;  // That it is bound to, if any.
  std::string interface = "INTERFACE";
};

std::optional<VerbsNic> FindVerbsNic(const std::string& port, const std::string& root) {
  namespace fs = std::filesystem;
  // A sub-function, which is on no PCI bus.
  if (absl::StartsWith(port, "mlx5_core.")) return VerbsNic{"mlx5", "mlx5_core"};
  // The ports of one device have suffixes, and its domain may be left out.
  const std::string address = absl::AsciiStrToLower(port.substr(0, port.find_first_of("_ ")));
  const fs::path devices = root + "/sys/bus/pci/devices";
  std::error_code error;
  const fs::path device =
      devices / (fs::exists(devices / address, error) ? address : "0000:" + address);
  VerbsNic nic = {"mlx5", fs::read_symlink(device / "driver", error).filename()};
  std::string vendor;
  std::ifstream(device / "vendor") >> vendor;
  if (nic.driver == "mlx4_core" || nic.driver == "mana") {
    nic.family = nic.driver.substr(0, 4);
  } else if (nic.driver != "mlx5_core" && vendor != "0x15b3") {
    return std::nullopt;
  }
  for (const auto& entry : fs::directory_iterator(device / "net", error)) {
    nic.interface = entry.path().filename();
  }
  return nic;
}

}  // namespace

std::string AdviseOnVerbsNic(const std::string& port, const std::string& root) {
  const std::optional<VerbsNic> nic = FindVerbsNic(port, root);
  if (!nic) return "";
  if (!absl::StartsWith(nic->driver, nic->family)) {
    return absl::StrCat("this NIC needs its kernel driver: `dpdk-devbind.py -b mlx5_core ", port,
                        "`");
  }
  return absl::StrCat("this NIC must stay with its kernel driver; install Debian's librte-net-",
                      nic->family, " and ibverbs-providers, `modprobe ", nic->family,
                      "_ib`, and run as root or with CAP_NET_RAW and CAP_NET_ADMIN");
}

absl::Status CheckPortUnderDropIn(const std::string& port, const std::string& root) {
  const std::optional<VerbsNic> nic = FindVerbsNic(port, root);
  if (!nic) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "DPDK drives ", port, " (", nic->family,
      ") through rdma-core's libibverbs, which the drop-in of `metaroce run` replaces, so a verbs "
      "program cannot use the provider dpdk on it; leave the NIC with its kernel driver, and give "
      "--provider udp --planes ",
      nic->interface));
}

}  // namespace metaroce::internal
