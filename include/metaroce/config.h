// Configuration is a value given to a device. docs/reference.md describes each setting, and
// settings.h reads them from text, the environment and files.

#ifndef METAROCE_CONFIG_H_
#define METAROCE_CONFIG_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce {

namespace internal {
struct KeptKeys;
}  // namespace internal

inline constexpr uint16_t kDefaultPort = 2766;
inline constexpr uint32_t kMaxShards = 64;
inline constexpr Duration kEndlessAckTimeout = std::chrono::hours(24);

// When a hole in a selective ack counts as a loss (§4.6.1).
enum class SackMode : uint8_t {
  kImmediate,
  kDelayed,
  kOff,
  kAdaptive,  // At once until reordering is seen, and then after a reordering window.
};

// Bit j of entry i says that our port i reaches the peer's port j (§7.5.4).
using Wiring = std::array<uint16_t, kMaxPlanes>;

// Each port reaches the peer's port of the same number, and no other.
inline constexpr Wiring kPlanarWiring = [] {
  Wiring wiring = {};
  for (size_t port = 0; port < kMaxPlanes; ++port) wiring[port] = 1U << port;
  return wiring;
}();

// The settings that each queue pair may have for itself.
struct TransportConfig {
  // Framing.
  uint32_t mtu = 4096;  // A power of two from 256 to 8192; lowered to what planes and peer carry.
  uint32_t data_dscp = 0;
  uint32_t ack_dscp = 0;
  bool send_last = true;
  bool accept_send_without_last = false;

  // Messages (chapter 3).
  uint32_t max_reads = 64;       // Reads and atomics outstanding; lowered to the peer's limit.
  uint32_t max_responses = 256;  // The peer's reads and atomics being answered, for each tag.
  bool rc_ordering = false;      // For what arrives here; see docs/api.md.
  bool fail_on_overflow = false;
  bool resend_datagrams = true;  // See DatagramQueuePair.

  // Flows (chapter 7).
  uint32_t flows = 256;               // 1 to 256.
  uint32_t receive_flows = 256;       // 1 to 4096.
  uint32_t average_window = 30;       // Packets for each flow before another starts; 1 to 256.
  uint32_t port_migration_limit = 2;  // Entropy values that fail before another plane is tried.

  // Ports (§7.5).
  Wiring wiring = kPlanarWiring;
  Duration port_debounce = std::chrono::milliseconds(5);
  Duration probe_interval = std::chrono::milliseconds(5);  // For a plane that has gone silent.

  Duration discovery_timeout = std::chrono::milliseconds(250);  // For QueuePair::Discover().
  double max_plane_loss = 0.15;  // Above it a plane is avoided, if the others lose far less.

  // Loss recovery (chapter 4).
  SackMode sack = SackMode::kAdaptive;
  double sack_tolerance = 0.25;  // Of FWND, in the delayed mode; 0 to 1.
  bool resend_by_time = true;    // Resend a retransmission once a later packet is seen to arrive.
  bool tail_probe = true;
  Duration initial_rtt = std::chrono::milliseconds(1);
  Duration min_rto = std::chrono::milliseconds(2);
  Duration max_rto = std::chrono::milliseconds(100);
  Duration rto_offset = Duration::zero();
  uint32_t rto_packets = 1;  // Resent by one timeout, oldest first; 0 means all.
  uint32_t rto_linear_retries = 2;
  uint32_t entropy_retries = 0;  // Timeouts retried on the same entropy value.
  uint32_t max_ack_age = 64;     // Round trips; times fwnd_max it must stay below 32768.
  double flow_rtt_gain = 0.125;
  double qp_rtt_gain = 0.125;
  uint32_t small_window = 4;  // Below this FWND, every packet asks for an ack.
  Duration ack_delay = std::chrono::microseconds(50);  // For a reply to go first; 0 never waits.

  // Giving up, and receivers that are not ready (chapter 5, §4.10).
  Duration timeout = std::chrono::minutes(2);
  // The verbs attributes (§10.4). They can only lengthen `timeout` and `hrnr_timeout`, which are
  // the minimums. kEndlessAckTimeout removes both limits.
  Duration ack_timeout = Duration::zero();
  uint32_t retry_count = 7;
  Duration request_timeout = Duration::zero();  // 0 sets no limit.
  Duration keepalive = Duration::zero();        // 0 sends none.
  bool watch_peer = true;  // Fail when the peer's process ends, even with no request pending.
  Duration close_grace = Duration::zero();
  Duration hrnr_timeout = std::chrono::minutes(2);
  Duration brnr_timeout = Duration::zero();  // 0 waits for a receive without limit.
  Duration hrnr_backoff = std::chrono::microseconds(1280);
  Duration brnr_backoff = std::chrono::microseconds(1280);

  // Congestion control (chapter 6): "telemetry", "baseline", or one of Environment::controllers.
  std::string congestion_control = "telemetry";
  Duration target_delay = std::chrono::microseconds(20);  // These two are for "telemetry".
  double max_random_loss = 0.2;
  double epsilon = 1;  // 1 to 100.
  double beta = 0.5;   // 1/8 to 1.
  double lambda = 1;   // 1/8 to 1.
  uint32_t qwnd_min = 2;
  uint32_t fwnd_max = 128;  // 1 to 256.
  uint32_t initial_qwnd_max = 240;
  uint32_t fast_start_burst = 15;               // 1 to 100.
  Duration fast_start_idle = Duration::zero();  // 0 never starts again.
  bool skip_high_rtt = false;

  // Rate hints (§6.3).
  double gamma = 1;  // 1 to 2.
  Duration omega = std::chrono::microseconds(10);
  uint32_t fwnd_floor = 2;

  friend bool operator==(const TransportConfig&, const TransportConfig&) = default;
};

// Settings for the queue pairs that lead to some destinations (§10.2):
//
//   config.profiles["far"] = {.prefixes = {"10.8.0.0/16", "fd00:8::/32"},
//                             .settings = {{"max_rto", "500ms"}, {"data_dscp", "10"}}};
struct Profile {
  // In CIDR form. With none, it serves only the queue pairs that name it.
  std::vector<std::string> prefixes = {};
  // Members of TransportConfig, by name, with values as ApplySetting() reads them. A queue pair
  // keeps what it had for all the others.
  std::map<std::string, std::string> settings = {};

  friend bool operator==(const Profile&, const Profile&) = default;
};

// Damage done on purpose to the packets that a device sends. Rates are probabilities per packet.
struct Faults {
  double loss = 0;
  double reorder = 0;
  double duplicate = 0;
  double corrupt = 0;
  uint64_t seed = 1;
  // Bit i chooses plane i.
  uint16_t planes = 0xffff;

  bool any() const { return loss > 0 || reorder > 0 || duplicate > 0 || corrupt > 0; }

  friend bool operator==(const Faults&, const Faults&) = default;
};

enum class Progress : uint8_t {
  kAutomatic,  // Each shard's own thread drives it whenever no caller does.
  kManual,     // Nothing moves but inside Progress(), a post, a poll or a wait.
};

// What carries a PDU on the wire (§4.1).
enum class Encapsulation : uint8_t {
  kUdp,
  kEthernet,  // No IP header, and so neither routing nor ECN.
  kEsun,
};

struct Config {
  std::string provider = "udp";
  // Interfaces or addresses, one for each plane, or a lone count of loopback planes such as "8".
  // None means loopback only.
  std::vector<std::string> planes = {};
  // The first of 256 UDP ports. The first shard takes the lowest that is free, and each further one
  // the highest. Peers need the same value.
  uint32_t udp_port = kDefaultPort;
  // The UDP port on which to answer another implementation whose Address we lack. With 0, it is
  // `udp_port` plus the instance number in the peer's QP number, which suits our own.
  uint32_t peer_port = 0;
  // The size of the pool of UDP source ports, shared out among the planes.
  uint32_t source_ports = 128;
  // Whether to use segmentation and receive offload where the kernel has them.
  bool offload = true;
  // The buffer to ask for on each socket. The kernel may grant less.
  uint64_t socket_buffer_bytes = uint64_t{4} << 20;
  // The rate of each plane's link. With 0, what the provider reports, if anything.
  double link_gbps = 0;
  // Directories, between colons, that are searched first for a provider's module.
  std::string module_path = {};
  // For the provider "dpdk": further arguments of the EAL, between spaces, and its framing.
  std::string dpdk_args = {};
  Encapsulation encapsulation = Encapsulation::kUdp;
  // A file from `metaroce keygen`. With it, every packet is authenticated and encrypted by PSP, and
  // only peers with the same key are heard. See docs/security.md.
  std::string psp_key_file = {};
  Progress progress = Progress::kAutomatic;
  // How long a closing device keeps answering after the last data that it received.
  Duration linger = std::chrono::milliseconds(30);
  // A pcap file to write every packet to, and the size at which it ends. See docs/fabric.md.
  std::string capture = {};
  uint64_t capture_limit_bytes = uint64_t{1} << 30;
  // Whether `metaroce stat` can look at the device, and drain its planes.
  bool stat = true;
  // The most shards that the device makes, and so the most cores that it uses: up to kMaxShards.
  // With 0, as many as the process has cores, up to 16, but one on "dpdk". See docs/threads.md.
  uint32_t threads = 0;
  Faults faults = {};
  // The default for each queue pair.
  TransportConfig transport = {};
  // By name: lower-case letters, digits, '_' and '-'. A queue pair takes at most one.
  std::map<std::string, Profile> profiles = {};
  // In Device::config(), the keys as they were read. A copy uses them, and not the file.
  std::shared_ptr<const internal::KeptKeys> kept_keys = {};

  friend bool operator==(const Config&, const Config&) = default;
};

}  // namespace metaroce

#endif  // METAROCE_CONFIG_H_
