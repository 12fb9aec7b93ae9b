// The one device, and the life of its contexts: open, close and exit().

#include "lib/adapters/verbs/context.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>
#include <vector>
#include "base/net/uplinks.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/queue_pair.h"
#include "metaroce/settings.h"

namespace metaroce::verbs {
namespace {

// A provider tells its own devices by a pointer that follows the ibv_device.
struct {
  ibv_device device;
  Room room;
} the_device = {{._ops = {},
                 .node_type = IBV_NODE_CA,
                 .transport_type = IBV_TRANSPORT_IB,
                 .name = "metaroce0",
                 .dev_name = "metaroce0",
                 .dev_path = "/sys/class/infiniband_verbs/metaroce0",
                 .ibdev_path = "/sys/class/infiniband/metaroce0"},
                {}};

void ReportAtExit(Context& context) {
  if (Call::InProgress()) return;
  Shielded("exit", [&] {
    ReportClose(context);
    return 0;
  });
}

// Most programs give their peers GID 0. If plane 0 is of no use to a peer, as a bridge for
// containers or a link that is down, the first good plane takes that index too, and plane 0 comes
// last.
std::vector<uint8_t> GidPlanes(const Device& device) {
  const std::vector<Endpoint> endpoints = device.endpoints();
  const std::vector<PlaneState> states = device.plane_states();
  std::vector<uint8_t> planes(endpoints.size());
  std::iota(planes.begin(), planes.end(), 0);
  if (planes.size() == 1 || device.config().provider != "udp") return planes;
  const auto good = std::ranges::find_if(planes, [&](uint8_t plane) {
    return states[plane].up && !IsLoopback(endpoints[plane].host) &&
           LeadsToOtherHosts(endpoints[plane].host);
  });
  if (good != planes.end() && good != planes.begin())
    planes.push_back(std::exchange(planes[0], *good));
  return planes;
}

absl::Status OpenCore(Context& context) {
  if (context.events.queue().fd() < 0) return SystemError("make a descriptor for its events");
  // As on a NIC it is a character device, which programs may duplicate. Commands to it fail.
  context.command_fd = UniqueFd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!context.command_fd.valid()) return SystemError("open /dev/null");
  context.context.cmd_fd = context.command_fd.get();
  // A QP's attributes set its timeouts, and these are the minimums (§10.4). `watch_peer` is off
  // because on a NIC a QP that only receives never learns that its peer has gone.
  METAROCE_ASSIGN_OR_RETURN(
      Config config,
      ConfigFromEnvironment({}, {.transport = {.timeout = std::chrono::seconds(4),
                                               .watch_peer = false,
                                               .hrnr_timeout = std::chrono::seconds(1)}}));
  config.progress = Progress::kAutomatic;
  const auto on_event = [&context](const AsyncEvent& event) { context.events.Handle(event); };
  METAROCE_ASSIGN_OR_RETURN(context.core, Device::Open(config, {.on_event = on_event}));
  context.context.num_comp_vectors = static_cast<int>(context.core->max_shards());
  context.gid_planes = GidPlanes(*context.core);
  context.events.SetPlanes(context.core->plane_states());
  return absl::OkStatus();
}

int Open(const ibv_device* device, ibv_context*& result) {
  StartLog();
  if (device != &the_device.device) return Refuse(ENODEV, "that is not a device of this library");
  auto context = std::make_unique<Context>();
  if (const absl::Status status = OpenCore(*context); !status.ok()) {
    Log(LogLevel::kError, "cannot open %s: %s", device->name,
        std::string(status.message()).c_str());
    return ErrnoOf(status);
  }
  ReportOpen(*context);
  context->exit_hook.emplace([self = context.get()] { ReportAtExit(*self); });
  result = &context.release()->context;
  return 0;
}

}  // namespace

Context::Context() : verbs_context{}, registration(*this) {
  sz = sizeof(verbs_context);
  context.device = &the_device.device;
  context.async_fd = events.queue().fd();
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  InstallQueries(*this);
  InstallCompletionQueues(*this);
  InstallQueuePairs(*this);
  InstallPosting(*this);
  InstallWindows(*this);
}

Context::~Context() = default;

int AwaitEvent(const char* name, Context& context, EventQueue& queue, EventQueue::Event& event) {
  int error = DataCall(name, context, [&] {
    context.core->HandOver();
    return 0;
  });
  if (error == 0) error = queue.Get(event);
  if (error != 0) errno = error;
  return error;
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  ibv_device** list = nullptr;
  Shielded(__func__, [&] {
    StartLog();
    sysfs::RunDirectory::FromEnvironment().Leave(sysfs::Mark::kLooked);
    list = new ibv_device*[2]{&the_device.device, nullptr};
    return 0;
  });
  if (num_devices != nullptr) *num_devices = list == nullptr ? 0 : 1;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

// The kernel has no index for it.
int ibv_get_device_index(ibv_device* /*device*/) { return -1; }

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = nullptr;
  Shielded(__func__, [&] { return Open(device, context); });
  return context;
}

int ibv_close_device(ibv_context* context) {
  return MinusOneIf(DestroyCall(__func__, context, [&](Context& self) {
    self.exit_hook.reset();
    ReportClose(self);
    delete &self;
    return 0;
  }));
}

// Nothing is pinned, so memory needs no care across fork().
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

}  // extern "C"

}  // namespace metaroce::verbs
