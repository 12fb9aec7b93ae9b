#include "lib/adapters/sysfs/tree.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <fstream>
#include <map>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/add_counters.h"
#include "base/net/host_name.h"
#include "base/net/interface_ioctl.h"
#include "base/net/interfaces.h"
#include "base/net/socket.h"
#include "base/net/wait.h"

namespace metaroce::sysfs {
namespace {

namespace fs = std::filesystem;

// Each file's one line, by its path under the tree.
using Files = std::map<std::string, std::string>;

constexpr char kDevice[] = "sys/class/infiniband/metaroce0/";
constexpr char kPort[] = "sys/class/infiniband/metaroce0/ports/1/";
constexpr char kVerbs[] = "sys/class/infiniband_verbs/";

// Keeps other writers out of a tree. It is not held if the run has ended, or a holder is stopped.
class TreeLock {
 public:
  explicit TreeLock(const fs::path& tree) {
    std::error_code ignored;
    fs::create_directory(tree, ignored);
    directory_ = UniqueFd::CloseOnFork(
        [&] { return open(tree.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); });
    const Deadline deadline(std::chrono::seconds(3));
    while (!(held_ = flock(directory_.get(), LOCK_EX | LOCK_NB) == 0) && errno == EWOULDBLOCK &&
           !deadline.passed()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  bool held() const { return held_; }

 private:
  UniqueFd directory_;
  bool held_ = false;
};

// Without its newline; empty if there is no such file.
std::string ReadLine(const fs::path& file) {
  std::array<char, 256> text = {};
  const UniqueFd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = read(fd.get(), text.data(), text.size());
  return {text.data(), size > 0 ? static_cast<size_t>(size) - 1 : 0};
}

bool WriteLine(const fs::path& file, int flags, mode_t mode, const std::string& line) {
  const std::string text = line + "\n";
  const UniqueFd fd(open(file.c_str(), O_WRONLY | O_CLOEXEC | flags, mode));
  return write(fd.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size());
}

// A reader finds the old file or the new one, and never a part.
void Replace(const fs::path& tree, const std::string& name, mode_t mode, const std::string& line) {
  std::error_code ignored;
  const fs::path next = tree / "next";
  fs::remove(next, ignored);
  fs::create_directories((tree / name).parent_path(), ignored);
  if (WriteLine(next, O_CREAT | O_EXCL, mode, line)) fs::rename(next, tree / name, ignored);
}

// Removes the entries of `directory` that `files` has nothing at or under.
void Prune(const fs::path& tree, const std::string& directory, const Files& files) {
  std::error_code error;
  fs::create_directories(tree / directory, error);
  for (const fs::directory_entry& entry : fs::directory_iterator(tree / directory, error)) {
    const std::string name = directory + entry.path().filename().string();
    const auto under = files.lower_bound(name + "/");
    if (files.contains(name) || (under != files.end() && under->first.starts_with(name + "/"))) {
      continue;
    }
    fs::remove_all(entry.path(), error);
  }
}

// As a GUID or a GID is written: "fe80:0000:...".
template <typename Bytes>
std::string InGroups(const Bytes& bytes) {
  std::vector<std::string> groups;
  for (const uint16_t group : std::bit_cast<std::array<uint16_t, sizeof(Bytes) / 2>>(bytes)) {
    groups.push_back(absl::StrFormat("%04x", be16toh(group)));
  }
  return absl::StrJoin(groups, ":");
}

std::string RateOf(const ibv_port_attr& port) {
  struct Speed {
    uint8_t code;
    double lane_gbps;
    const char* name;
  };
  constexpr std::array<Speed, 6> kSpeeds = {{{1, 2.5, "SDR"},
                                             {2, 5, "DDR"},
                                             {4, 10, "QDR"},
                                             {32, 25, "EDR"},
                                             {64, 50, "HDR"},
                                             {128, 100, "NDR"}}};
  Speed speed = kSpeeds[0];
  for (const Speed& known : kSpeeds) speed = known.code == port.active_speed ? known : speed;
  const int lanes = port.active_width > 1 ? 2 * port.active_width : 1;
  return absl::StrFormat("%g Gb/sec (%dX %s)", lanes * speed.lane_gbps, lanes, speed.name);
}

void Add(const std::string& directory, const Files& more, Files& files) {
  for (const auto& [name, line] : more) files[directory + name] = line;
}

void AddNode(ibv_device* device, const ibv_device_attr& node, Files& files) {
  const std::string guid = InGroups(ibv_get_device_guid(device));
  Add(kDevice,
      {{"node_type", "1: CA"},
       {"node_guid", guid},
       {"sys_image_guid", guid},
       {"node_desc", absl::StrCat(HostName(), " ", device->name)},
       {"hca_type", "metaroce"},
       {"board_id", "metaroce"},
       {"uevent", absl::StrCat("NAME=", device->name)},
       {"fw_ver", node.fw_ver},
       {"hw_rev", absl::StrFormat("0x%x", node.hw_ver)},
       {"device/vendor", absl::StrFormat("0x%04x", node.vendor_id)},
       {"device/device", absl::StrFormat("0x%04x", node.vendor_part_id)},
       {"device/numa_node", "-1"}},
      files);
  Add(kVerbs, {{"abi_version", "6"}}, files);
  // The numbers are those of /dev/null, which stands in for the character device.
  Add(absl::StrCat(kVerbs, device->dev_name, "/"),
      {{"abi_version", "1"}, {"ibdev", device->name}, {"dev", "1:3"}}, files);
}

void AddPort(const ibv_port_attr& port, Files& files) {
  const bool up = port.state == IBV_PORT_ACTIVE;
  Add(kPort,
      {{"state", up ? "4: ACTIVE" : "1: DOWN"},
       {"phys_state", up ? "5: LinkUp" : "3: Disabled"},
       {"rate", RateOf(port)},
       {"link_layer", "Ethernet"},
       {"cap_mask", absl::StrFormat("0x%08x", port.port_cap_flags)},
       {"lid", "0x0"},
       {"lid_mask_count", "0"},
       {"sm_lid", "0x0"},
       {"sm_sl", "0"},
       {"pkeys/0", "0xffff"}},
      files);
}

// Not a link to /sys/class/net, which may show another network namespace.
void AddInterface(const Interface& interface, Files& files) {
  const std::string top = absl::StrCat(kDevice, "device/net/", interface.name, "/");
  Add(top,
      {{"ifindex", absl::StrCat(interface.index)},
       {"mtu", absl::StrCat(interface.mtu)},
       {"operstate", interface.up && interface.carrier ? "up" : "down"},
       {"dev_id", "0x0"},
       {"dev_port", "0"}},
      files);
  if (ifreq answer = {};
      AskInterface(OpenSocket(AF_INET, SOCK_DGRAM), interface.index, SIOCGIFHWADDR, answer)) {
    const auto* mac = reinterpret_cast<const uint8_t*>(answer.ifr_hwaddr.sa_data);
    files[top + "address"] = absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1],
                                             mac[2], mac[3], mac[4], mac[5]);
  }
}

void AddGids(ibv_context* context, int count, Files& files) {
  const std::vector<Interface> interfaces = ListInterfaces().value_or(std::vector<Interface>());
  for (int i = 0; i < count; ++i) {
    ibv_gid_entry entry = {};
    if (ibv_query_gid_ex(context, 1, i, &entry, 0) != 0) continue;
    files[absl::StrCat(kPort, "gids/", i)] = InGroups(entry.gid);
    files.emplace(absl::StrCat(kPort, "gid_attrs/types/", i), "RoCE v2");
    if (const Interface* interface = InterfaceAt(interfaces, entry.ndev_ifindex)) {
      files[absl::StrCat(kPort, "gid_attrs/ndevs/", i)] = interface->name;
      AddInterface(*interface, files);
    }
  }
}

// InfiniBand's counters that we have a true value for, and then all our own.
std::map<std::string, uint64_t> CounterFiles(const Counters& counters) {
  constexpr uint64_t kWordBytes = 4;
  PlaneCounters sum;
  for (const PlaneCounters& plane : counters.planes) AddCounters(plane, sum);
  const std::string top = absl::StrCat(kPort, "counters/");
  std::map<std::string, uint64_t> files = {
      {top + "port_xmit_data", sum.bytes_sent / kWordBytes},
      {top + "port_rcv_data", sum.bytes_received / kWordBytes},
      {top + "port_xmit_packets", sum.packets_sent},
      {top + "port_rcv_packets", sum.packets_received},
      {top + "unicast_xmit_packets", sum.packets_sent},
      {top + "unicast_rcv_packets", sum.packets_received},
      {top + "port_xmit_discards", counters.send_drops},
      {top + "port_rcv_errors", counters.crc_errors + counters.short_packets +
                                    counters.wrong_transport + counters.wrong_version},
      {top + "excessive_buffer_overrun_errors", counters.receive_overflows}};
  for (const CounterInfo& info : DescribeCounters()) {
    files[absl::StrCat(kPort, "hw_counters/", std::string(info.name))] = counters.*info.member;
  }
  return files;
}

// They are then written in place, for a program that keeps one open. A total never gets shorter.
void MakeCounters(const fs::path& tree) {
  const std::map<std::string, uint64_t> files = CounterFiles({});
  std::error_code ignored;
  if (fs::exists(tree / files.rbegin()->first, ignored)) return;
  for (const auto& file : files) Replace(tree, file.first, 0644, "0");
}

}  // namespace

void Describe(const fs::path& tree, ibv_device* device, ibv_context* context) {
  ibv_device_attr node = {};
  ibv_port_attr port = {};
  Files files;
  if (context != nullptr && ibv_query_device(context, &node) == 0 &&
      ibv_query_port(context, 1, &port) == 0) {
    AddGids(context, port.gid_tbl_len, files);
  }
  AddNode(device, node, files);
  AddPort(port, files);

  const TreeLock lock(tree);
  if (!lock.held()) return;
  MakeCounters(tree);
  for (const auto& [name, line] : files) {
    if (line.empty() || ReadLine(tree / name) != line) Replace(tree, name, 0444, line);
  }
  for (const char* directory : {"gids/", "gid_attrs/types/", "gid_attrs/ndevs/"}) {
    Prune(tree, absl::StrCat(kPort, directory), files);
  }
  Prune(tree, absl::StrCat(kDevice, "device/net/"), files);
}

bool AddToCounters(const fs::path& tree, const Counters& before, const Counters& now) {
  std::map<std::string, uint64_t> growth = CounterFiles(now);
  for (const auto& [name, value] : CounterFiles(before)) growth[name] -= value;
  std::erase_if(growth, [](const auto& file) { return file.second == 0; });
  if (growth.empty()) return true;

  const TreeLock lock(tree);
  if (!lock.held()) return false;
  MakeCounters(tree);
  for (const auto& [name, more] : growth) {
    const uint64_t total = std::strtoull(ReadLine(tree / name).c_str(), nullptr, 10);
    WriteLine(tree / name, 0, 0, absl::StrCat(total + more));
  }
  return true;
}

}  // namespace metaroce::sysfs
