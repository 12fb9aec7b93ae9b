// The queries of the device, its port and its GIDs.

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/net/host_name.h"
#include "base/net/interfaces.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/queue_pair.h"

#undef ibv_query_port

namespace metaroce::verbs {
namespace {

constexpr uint16_t kDefaultPkey = 0xffff;
// The clock of timestamps counts the nanoseconds of the steady clock.
constexpr uint64_t kClockKhz = 1'000'000;

// The same for all processes of a host, and marked as locally administered.
__be64 Guid() {
  return htobe64(uint64_t{0x02} << 56 | std::hash<std::string_view>()(HostName()) >> 8);
}

// The program may have been built with a shorter or longer version of the structure.
template <typename Attributes>
void CopyOut(const Attributes& attributes, void* out, size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &attributes, std::min(size, sizeof(attributes)));
}

ibv_device_attr DeviceAttributes(const Context& context) {
  ibv_device_attr attr = {};
  std::ranges::copy(METAROCE_VERSION, attr.fw_ver);
  attr.node_guid = attr.sys_image_guid = Guid();
  attr.vendor_id = kVendorId;
  attr.vendor_part_id = kPartId;
  attr.max_mr_size = UINT64_MAX;
  attr.page_size_cap = -static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  attr.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
                          IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                          IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                          IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  attr.max_qp = kMaxQps;
  attr.max_qp_wr = kMaxQpRequests;
  attr.max_sge = attr.max_sge_rd = attr.max_srq_sge = kMaxSges;
  attr.max_cq = kMaxCqs;
  attr.max_cqe = kMaxCqEntries;
  attr.max_mr = kMaxMrs;
  attr.max_mw = kMaxMws;
  attr.max_ah = kMaxAhs;
  attr.max_pd = kMaxPds;
  attr.max_qp_rd_atom = static_cast<int>(MaxIncomingReads(context));
  attr.max_res_rd_atom = attr.max_qp_rd_atom * attr.max_qp;
  attr.max_qp_init_rd_atom = kMaxReads;
  // IBV_ATOMIC_GLOB would be true as well, but programs such as UCX look for this value alone.
  attr.atomic_cap = IBV_ATOMIC_HCA;
  attr.max_srq = kMaxSrqs;
  attr.max_srq_wr = kMaxSrqRequests;
  attr.max_pkeys = 1;
  attr.local_ca_ack_delay = 15;  // 134 ms, for a process that is descheduled.
  attr.phys_port_cnt = 1;
  return attr;
}

int QueryDeviceEx(ibv_context* context, const ibv_query_device_ex_input* /*input*/,
                  ibv_device_attr_ex* out, size_t size) {
  return ControlCall("ibv_query_device_ex", context, [&](const Context& self) {
    ibv_device_attr_ex attr = {};
    attr.orig_attr = DeviceAttributes(self);
    attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
    attr.phys_port_cnt_ex = 1;
    attr.completion_timestamp_mask = UINT64_MAX;
    attr.hca_core_clock = kClockKhz;
    CopyOut(attr, out, size);
    return 0;
  });
}

int QueryClock(ibv_context* context, ibv_values_ex* values) {
  return ControlCall("ibv_query_rt_values_ex", context, [&](Context& /*self*/) {
    if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0) {
      return Refuse(EINVAL, "the only value is IBV_VALUES_MASK_RAW_CLOCK");
    }
    if (values->comp_mask == 0) return 0;
    // NICs put all the ticks in tv_nsec, and programs read only that.
    values->raw_clock.tv_sec = 0;
    values->raw_clock.tv_nsec = std::chrono::nanoseconds(Now().time_since_epoch()).count();
    return 0;
  });
}

// ---- The port

struct Link {
  double gbps;
  uint8_t width;  // 1 is one lane, 2 four and 4 eight.
  uint8_t speed;
};

// The fastest InfiniBand link that is no faster than the planes together.
Link LinkOf(const std::vector<PlaneState>& planes) {
  double gbps = 0;
  for (const PlaneState& plane : planes) gbps += plane.up ? plane.gbps : 0;
  constexpr std::array<Link, 10> kLinks = {{{2.5, 1, 1},
                                            {5, 1, 2},
                                            {10, 1, 4},
                                            {25, 1, 32},
                                            {40, 2, 4},
                                            {50, 1, 64},
                                            {100, 2, 32},
                                            {200, 2, 64},
                                            {400, 2, 128},
                                            {800, 4, 128}}};
  constexpr double kUnknownGbps = 10;
  Link chosen = kLinks[0];
  for (const Link& link : kLinks) {
    if (link.gbps <= (gbps > 0 ? gbps : kUnknownGbps)) chosen = link;
  }
  return chosen;
}

ibv_port_attr PortAttributes(const Context& context) {
  const Device& device = *context.core;
  constexpr uint8_t kDisabled = 3;
  constexpr uint8_t kLinkUp = 5;
  const std::vector<PlaneState> planes = device.plane_states();
  const bool up = std::ranges::any_of(planes, &PlaneState::up);
  const Link link = LinkOf(planes);

  ibv_port_attr attr = {};
  attr.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attr.phys_state = up ? kLinkUp : kDisabled;
  attr.active_mtu = ActiveMtu(context);
  // Programs index tables by it, so 8192 shows only where the setting asks for it.
  attr.max_mtu = std::max(attr.active_mtu, IBV_MTU_4096);
  attr.max_msg_sz = kMaxMessageBytes;
  attr.gid_tbl_len = static_cast<int>(context.gid_planes.size());
  attr.pkey_tbl_len = 1;
  attr.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS;
  attr.max_vl_num = 1;
  attr.link_layer = IBV_LINK_LAYER_ETHERNET;
  attr.flags = IBV_QPF_GRH_REQUIRED;
  attr.active_width = link.width;
  attr.active_speed = link.speed;
  return attr;
}

int CheckPort(uint32_t port) { return port == kPort ? 0 : Refuse(EINVAL, "there is only port 1"); }

int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size) {
  return ControlCall("ibv_query_port", context, [&](const Context& self) {
    if (const int error = CheckPort(port)) return error;
    CopyOut(PortAttributes(self), out, size);
    return 0;
  });
}

// ---- GIDs

int FindGid(const Context& context, uint32_t port, uint32_t index, ibv_gid& gid) {
  if (const int error = CheckPort(port)) return error;
  const std::vector<uint8_t>& planes = context.gid_planes;
  if (index >= planes.size()) {
    return Refuse(EINVAL, "there is no GID %u; the planes are 0 to %zu", index, planes.size() - 1);
  }
  std::ranges::copy(context.core->endpoints()[planes[index]].host, gid.raw);
  return 0;
}

int FindGidEntry(const Context& context, uint32_t port, uint32_t index, void* out, size_t size) {
  ibv_gid gid = {};
  if (size < sizeof(ibv_gid_entry)) return Refuse(EINVAL, "the entry is too small");
  if (const int error = FindGid(context, port, index, gid)) return error;
  const uint32_t interface =
      FindInterface(std::bit_cast<IpAddress>(gid)).value_or(Interface()).index;
  CopyOut(ibv_gid_entry{gid, index, port, IBV_GID_TYPE_ROCE_V2, interface}, out, size);
  return 0;
}

}  // namespace

uint32_t MaxIncomingReads(const Context& context) {
  return std::min(kMaxReads, context.core->config().transport.max_responses);
}

ibv_mtu ActiveMtu(const Context& context) {
  const uint32_t mtu = std::min(context.core->config().transport.mtu, context.core->max_mtu());
  return static_cast<ibv_mtu>(std::countr_zero(mtu / BytesOf(IBV_MTU_256)) + 1);
}

void InstallQueries(Context& context) {
  context.query_device_ex = QueryDeviceEx;
  context.query_rt_values = QueryClock;
  context.query_port = QueryPort;
}

extern "C" {

__be64 ibv_get_device_guid(ibv_device* /*device*/) { return Guid(); }

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return ControlCall(__func__, context, [&](const Context& self) {
    *device_attr = DeviceAttributes(self);
    return 0;
  });
}

// This symbol's callers have the structure as it was before port_cap_flags2.
int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  return QueryPort(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                   offsetof(ibv_port_attr, port_cap_flags2));
}

// In units of 100 Mbit/s.
// NOLINTNEXTLINE(readability-identifier-naming): older headers do not declare it.
int ibv_query_port_speed(ibv_context* context, uint32_t port_num, uint64_t* port_speed) {
  return ControlCall(__func__, context, [&](const Context& self) {
    if (const int error = CheckPort(port_num)) return error;
    *port_speed = static_cast<uint64_t>(LinkOf(self.core->plane_states()).gbps * 10);
    return 0;
  });
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  return MinusOneIf(ControlCall(__func__, context, [&](const Context& self) {
    return FindGid(self, port_num, index, *gid);
  }));
}

// Private to rdma-core, whose ibv_devinfo calls it. It counts types as sysfs does.
// NOLINTNEXTLINE(readability-identifier-naming)
int ibv_query_gid_type(ibv_context* context, uint8_t port_num, unsigned int index, int* type) {
  constexpr int kRoceV2 = 1;
  ibv_gid gid = {};
  if (ibv_query_gid(context, port_num, static_cast<int>(index), &gid) != 0) return -1;
  *type = kRoceV2;
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t flags, size_t entry_size) {
  return ControlCall("ibv_query_gid_ex", context, [&](const Context& self) {
    if (flags != 0) return Refuse(EINVAL, "flags must be 0");
    return FindGidEntry(self, port_num, gid_index, entry, entry_size);
  });
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
  size_t count = 0;
  const int error = ControlCall("ibv_query_gid_table", context, [&](const Context& self) {
    count = self.gid_planes.size();
    if (flags != 0) return Refuse(EINVAL, "flags must be 0");
    if (max_entries < count) return Refuse(EINVAL, "there are %zu entries", count);
    for (size_t i = 0; i < count; ++i) {
      void* const entry = reinterpret_cast<std::byte*>(entries) + i * entry_size;
      if (const int refused = FindGidEntry(self, kPort, i, entry, entry_size)) return refused;
    }
    return 0;
  });
  return error == 0 ? static_cast<ssize_t>(count) : -error;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  return MinusOneIf(ControlCall(__func__, context, [&](Context& /*self*/) {
    if (index != 0) return Refuse(EINVAL, "there is only P_Key index 0");
    *pkey = kDefaultPkey;
    return CheckPort(port_num);
  }));
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
  return MinusOneIf(ControlCall(__func__, context, [&](Context& /*self*/) {
    return pkey == kDefaultPkey ? CheckPort(port_num) : Refuse(ENOENT, "the P_Key is 0xffff");
  }));
}

}  // extern "C"

}  // namespace metaroce::verbs
