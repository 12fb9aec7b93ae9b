// The calls that need no device. The names are those that programs print with any libibverbs, so
// that people and scripts recognise them.

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>

#include "base/unique_fd.h"
#include "lib/adapters/verbs/call.h"

namespace metaroce::verbs {
namespace {

template <size_t Size>
const char* NameIn(const std::array<const char*, Size>& names, int index) {
  return index >= 0 && static_cast<size_t>(index) < Size ? names[index] : "unknown";
}

struct Rate {
  int code;  // An ibv_rate. Older headers lack the last ones.
  int mbps;
  int multiple = -1;  // Of 2.5 Gbit/s, where one is defined.
};

constexpr std::array<Rate, 23> kRates = {{
    {2, 2500, 1},      {3, 10000, 4},     {4, 30000, 12},     {5, 5000, 2},     {6, 20000, 8},
    {7, 40000, 16},    {8, 60000, 24},    {9, 80000, 32},     {10, 120000, 48}, {11, 14062},
    {12, 56250},       {13, 112500},      {14, 168750},       {15, 25781},      {16, 103125},
    {17, 206250},      {18, 309375},      {19, 28125, 11},    {20, 53125, 20},  {21, 425000, 160},
    {22, 637500, 240}, {23, 850000, 320}, {24, 1275000, 480},
}};

Rate FindRate(int Rate::* field, int value) {
  for (const Rate& rate : kRates) {
    if (value > 0 && rate.*field == value) return rate;
  }
  return {IBV_RATE_MAX, -1};
}

}  // namespace

extern "C" {

const char* ibv_wc_status_str(ibv_wc_status status) {
  constexpr std::array kNames = {"success",
                                 "local length error",
                                 "local QP operation error",
                                 "local EE context operation error",
                                 "local protection error",
                                 "Work Request Flushed Error",
                                 "memory management operation error",
                                 "bad response error",
                                 "local access error",
                                 "remote invalid request error",
                                 "remote access error",
                                 "remote operation error",
                                 "transport retry counter exceeded",
                                 "RNR retry counter exceeded",
                                 "local RDD violation error",
                                 "remote invalid RD request",
                                 "aborted error",
                                 "invalid EE context number",
                                 "invalid EE context state",
                                 "fatal error",
                                 "response timeout error",
                                 "general error",
                                 "TM error",
                                 "TM software rendezvous"};
  return NameIn(kNames, status);
}

const char* ibv_event_type_str(ibv_event_type event) {
  constexpr std::array kNames = {"CQ error",
                                 "local work queue catastrophic error",
                                 "invalid request local work queue error",
                                 "local access violation work queue error",
                                 "communication established",
                                 "send queue drained",
                                 "path migrated",
                                 "path migration request error",
                                 "local catastrophic error",
                                 "port active",
                                 "port error",
                                 "LID change",
                                 "P_Key change",
                                 "SM change",
                                 "SRQ catastrophic error",
                                 "SRQ limit reached",
                                 "last WQE reached",
                                 "client reregistration",
                                 "GID table change",
                                 "WQ fatal",
                                 "Device link speed change"};
  return NameIn(kNames, event);
}

const char* ibv_node_type_str(ibv_node_type node_type) {
  constexpr std::array kNames = {"InfiniBand channel adapter",
                                 "InfiniBand switch",
                                 "InfiniBand router",
                                 "iWARP NIC",
                                 "usNIC",
                                 "usNIC UDP",
                                 "unspecified"};
  return NameIn(kNames, node_type - IBV_NODE_CA);
}

const char* ibv_port_state_str(ibv_port_state port_state) {
  constexpr std::array kNames = {"no state change (NOP)", "down", "init", "armed", "active",
                                 "active defer"};
  return NameIn(kNames, port_state);
}

int ibv_rate_to_mult(ibv_rate rate) { return FindRate(&Rate::code, rate).multiple; }
int ibv_rate_to_mbps(ibv_rate rate) { return FindRate(&Rate::code, rate).mbps; }
ibv_rate mult_to_ibv_rate(int mult) {
  return static_cast<ibv_rate>(FindRate(&Rate::multiple, mult).code);
}
ibv_rate mbps_to_ibv_rate(int mbps) {
  return static_cast<ibv_rate>(FindRate(&Rate::mbps, mbps).code);
}

// NOLINTBEGIN(readability-identifier-naming): exported, but not in every installed header.

const char* ibv_wr_opcode_str(ibv_wr_opcode opcode) {
  constexpr std::array kNames = {"rdma-write",
                                 "rdma-write-with-imm",
                                 "send",
                                 "send-with-imm",
                                 "rdma-read",
                                 "atomic-cmp-and-swp",
                                 "atomic-fetch-and-add",
                                 "local-inv",
                                 "bind-mw",
                                 "send-with-inv",
                                 "tso",
                                 "driver1",
                                 "unknown",
                                 "unknown",
                                 "flush",
                                 "atomic-write"};
  return NameIn(kNames, opcode);
}

const char* ibv_get_sysfs_path() { return "/sys"; }

// Returns the length of the text, without a final newline, or -1.
int ibv_read_sysfs_file(const char* dir, const char* file, char* buf, size_t size) {
  ssize_t length = -1;
  const int error = Shielded(__func__, [&] {
    std::array<char, PATH_MAX> path;
    if (std::snprintf(path.data(), path.size(), "%s/%s", dir, file) >= PATH_MAX) {
      return ENAMETOOLONG;
    }
    const UniqueFd fd(open(path.data(), O_RDONLY | O_CLOEXEC));
    if (fd.valid()) length = read(fd.get(), buf, size);
    if (length < 0) return errno;
    if (length > 0 && buf[length - 1] == '\n') --length;
    if (static_cast<size_t>(length) == size) return EOVERFLOW;
    buf[length] = '\0';
    return 0;
  });
  return error == 0 ? static_cast<int>(length) : -1;
}

// Nothing is pinned, so no range needs keeping from a child.
int ibv_dontfork_range(void* /*base*/, size_t /*size*/) { return 0; }
int ibv_dofork_range(void* /*base*/, size_t /*size*/) { return 0; }

// NOLINTEND(readability-identifier-naming)

}  // extern "C"

}  // namespace metaroce::verbs
