#include "providers/dpdk/eal.h"

#include <dlfcn.h>
#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_pci.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/process/exit.h"
#include "base/process/fork.h"
#include "base/process/thread.h"
#include "base/status.h"
#include "providers/module/verbs_nic.h"

struct ibv_device;  // NOLINT(readability-identifier-naming)

namespace metaroce::dpdk {
namespace {

using Words = std::vector<std::string>;

constexpr size_t kMaxLogBytes = 400;
constexpr const char* kHugePageRemedy =
    "reserve some, as with `dpdk-hugepages.py --setup 1G`, or for virtual devices add "
    "`--no-huge -m 256` to dpdk_args";

struct Process {
  std::mutex log_mutex;
  std::string log;
  // The EAL may keep pointers into its arguments.
  Words arguments;
  // It cannot be started a second time.
  absl::Status failure;
  HomeProcess home;
};

// Never destroyed, because the EAL's threads outlive main().
Process& ThisProcess() {
  static auto* const kProcess = new Process;
  return *kProcess;
}

ssize_t KeepLog(void* /*cookie*/, const char* text, size_t size) {
  Process& process = ThisProcess();
  const std::lock_guard hold(process.log_mutex);
  process.log.append(text, std::min(size, kMaxLogBytes - process.log.size()));
  return static_cast<ssize_t>(size);
}

bool HasOption(const Words& words, std::initializer_list<const char*> options) {
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    return std::any_of(options.begin(), options.end(),
                       [&](const char* option) { return absl::StartsWith(word, option); });
  });
}

// Removes each --vdev from `words`, and returns their values.
Words TakeVirtualDevices(Words& words) {
  Words devices;
  Words others;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "--vdev" && i + 1 < words.size()) {
      devices.push_back(words[++i]);
    } else if (absl::StartsWith(words[i], "--vdev=")) {
      devices.push_back(words[i].substr(words[i].find('=') + 1));
    } else {
      others.push_back(words[i]);
    }
  }
  words = std::move(others);
  return devices;
}

// The PCI addresses among `ports`, in full.
Words PciDevices(const Words& ports) {
  Words devices;
  for (const std::string& port : ports) {
    rte_pci_addr address = {};
    if (rte_pci_addr_parse(port.c_str(), &address) != 0) continue;
    std::array<char, 32> name = {};
    rte_pci_device_name(&address, name.data(), name.size());
    devices.emplace_back(name.data());
  }
  return devices;
}

// Left alone, the EAL tries its drivers on every device of the machine. An empty list would mean
// the same, and --no-pci would shut out later devices, so it is given an address that none has.
void AllowOnly(const Words& devices, Words& words) {
  if (HasOption(words, {"-a", "-b", "--allow", "--block", "--no-pci"})) return;
  for (const std::string& device : devices) words.push_back("--allow=" + device);
  if (devices.empty()) words.emplace_back("--allow=ffff:ff:1f.7");
}

bool HasPort(const std::string& name) {
  uint16_t port = 0;
  return rte_eth_dev_get_port_by_name(name.c_str(), &port) == 0;
}

bool HasHugePages() {
  std::error_code error;
  for (const auto& size : std::filesystem::directory_iterator("/sys/kernel/mm/hugepages", error)) {
    for (const char* name : {"free_hugepages", "nr_overcommit_hugepages"}) {
      uint64_t pages = 0;
      if (std::ifstream(size.path() / name) >> pages && pages > 0) return true;
    }
  }
  return false;
}

// One lcore that may run wherever the caller may, so that the EAL starts no workers.
std::string OneLcore() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return absl::StrCat("--lcores=0@(", absl::StrJoin(cpus, ","), ")");
}

// The EAL pins the thread that starts it, and its own threads inherit that one's signal mask. So a
// thread is made for the purpose. Returns an errno value.
int InitOnAnotherThread(Words& arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& word : arguments) argv.push_back(word.data());
  argv.push_back(nullptr);
  // From DPDK 25.11 on, arguments that it cannot parse end the process, with the cause in our log.
  const ExitHook explain([] {
    std::fprintf(stderr, "metaroce: DPDK has ended the process%s; check dpdk_args\n",
                 TakeLog().c_str());
  });
  int error = 0;
  absl::StatusOr<std::thread> thread = StartThread("metaroce-eal", [&] {
    if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) < 0) {
      error = rte_errno != 0 ? rte_errno : EINVAL;
    }
  });
  if (!thread.ok()) return EAGAIN;
  thread->join();
  return error;
}

// The EAL makes it even when it has nothing to put there. A directory in use is not empty, and
// stays.
void RemoveRuntimeDirectory() {
  const std::filesystem::path directory = rte_eal_get_runtime_dir();
  if (rmdir(directory.c_str()) == 0) rmdir(directory.parent_path().c_str());
}

// The module does not link libibverbs, since most NICs do without.
bool HasVerbsDropIn() {
  void* const library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  const auto list = reinterpret_cast<ibv_device** (*)(int*)>(dlsym(library, "ibv_get_device_list"));
  const auto name =
      reinterpret_cast<const char* (*)(ibv_device*)>(dlsym(library, "ibv_get_device_name"));
  const auto release =
      reinterpret_cast<void (*)(ibv_device**)>(dlsym(library, "ibv_free_device_list"));
  ibv_device** const devices = list(nullptr);
  const bool ours =
      devices != nullptr && *devices != nullptr && std::string_view(name(*devices)) == "metaroce0";
  if (devices != nullptr) release(devices);
  dlclose(library);
  return ours;
}

absl::Status StartEal(Words words) {
  const bool huge = !HasOption(words, {"--no-huge"});
  const bool shared = HasOption(words, {"--file-prefix", "--proc-type"});
  if (huge && !shared && !HasHugePages()) {
    return absl::FailedPreconditionError(
        absl::StrCat("DPDK needs huge pages, and none is free; ", kHugePageRemedy));
  }
  if (!shared) {
    const bool legacy = !huge || HasOption(words, {"--legacy-mem"});
    words.insert(words.end(), {legacy ? "--no-shconf" : "--in-memory",
                               absl::StrCat("--file-prefix=metaroce-", getpid())});
  }
  if (!HasOption(words, {"-l", "-c", "--lcores"})) words.push_back(OneLcore());
  if (!HasOption(words, {"--telemetry"})) words.emplace_back("--no-telemetry");
  if (!HasOption(words, {"--log-level"})) {
    words.push_back(absl::StrCat("--log-level=", RTE_LOG_ERR));
    rte_openlog_stream(fopencookie(nullptr, "w", {nullptr, KeepLog, nullptr, nullptr}));
  }
  words.insert(words.begin(), "metaroce");

  Process& process = ThisProcess();
  process.arguments = std::move(words);
  const int error = InitOnAnotherThread(process.arguments);
  if (!shared) RemoveRuntimeDirectory();
  if (error == 0) return absl::OkStatus();
  const bool memory = huge && (error == ENOMEM || error == EACCES);
  process.failure = absl::FailedPreconditionError(absl::StrCat(
      "cannot start DPDK: ", rte_strerror(error), TakeLog(), "; ",
      memory ? absl::StrCat("it needs huge pages that this user may map: ", kHugePageRemedy)
             : "check dpdk_args"));
  return process.failure;
}

absl::Status AddVirtualDevice(const std::string& device) {
  const std::string name = device.substr(0, device.find(','));
  if (HasPort(name)) return absl::OkStatus();
  // The driver redirects as soon as it is probed, before it could be isolated.
  if (absl::StartsWith(name, "net_tap") && absl::StrContains(device, ",remote=")) {
    return absl::FailedPreconditionError(
        absl::StrCat(name, " with remote= would take the kernel's traffic on that interface; use ",
                     "net_af_packet0,iface=INTERFACE, which leaves it"));
  }
  TakeLog();
  const int result = rte_dev_probe(device.c_str());
  const std::string log = TakeLog();
  if (result == 0 || result == -EEXIST) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "DPDK cannot make the virtual device ", name, log,
      "; check its arguments, that its driver is installed (Debian's librte-net-*), and for "
      "af_packet that the interface exists and the process has CAP_NET_RAW"));
}

}  // namespace

absl::Status JoinEal(const std::string& arguments, const std::vector<std::string>& ports) {
  if (ThisProcess().home.inherited()) {
    return absl::FailedPreconditionError(
        "the parent of this process has started DPDK, whose memory and ports a forked child cannot "
        "use; fork before the first device opens");
  }
  METAROCE_RETURN_IF_ERROR(ThisProcess().failure);
  for (const std::string& port : ports) {
    const absl::Status status = internal::CheckPortUnderDropIn(port);
    if (!status.ok() && HasVerbsDropIn()) return status;
  }
  Words words = absl::StrSplit(arguments, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const Words devices = TakeVirtualDevices(words);
  const Words nics = PciDevices(ports);
  AllowOnly(nics, words);
  // Asking rte_eal_init() would print a complaint.
  if (rte_lcore_count() == 0) METAROCE_RETURN_IF_ERROR(StartEal(std::move(words)));
  for (const std::string& device : devices) METAROCE_RETURN_IF_ERROR(AddVirtualDevice(device));
  // A failure shows as a missing port, with the log.
  for (const std::string& nic : nics) {
    if (!HasPort(nic)) rte_dev_probe(nic.c_str());
  }
  return absl::OkStatus();
}

std::string TakeLog() {
  Process& process = ThisProcess();
  const std::lock_guard hold(process.log_mutex);
  const std::string log = std::exchange(process.log, {});
  if (log.empty()) return "";
  return absl::StrCat(
      " (DPDK: ", absl::StrReplaceAll(absl::StripAsciiWhitespace(log), {{"\n", " / "}}), ")");
}

}  // namespace metaroce::dpdk
