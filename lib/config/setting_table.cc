// The one table of settings. The parsers, Validate() and docs/reference.md all follow it, so a
// new setting is a member in config.h and a row here.

#include <chrono>
#include <span>
#include <utility>

#include "base/process/process_lock.h"
#include "lib/config/controllers.h"
#include "lib/config/kinds.h"
#include "lib/config/setting.h"
#include "metaroce/config.h"

namespace metaroce {
namespace {

// Rows are never freed, because a device's thread may outlive static destructors.
template <typename Owner, typename Member, typename Kind>
const Setting* Row(absl::string_view name, Member Owner::* member, Kind kind,
                   absl::string_view help) {
  return new MemberSetting<Owner, Member, Kind>(name, member, std::move(kind), help);
}

}  // namespace

// A setting's name is its member's.
#define METAROCE_DEVICE(member) #member, &Config::member
#define METAROCE_QP(member) #member, &TransportConfig::member

std::span<const Setting* const> AllSettings() {
  using namespace std::chrono_literals;
  using kinds::Choice, kinds::Count, kinds::Interval, kinds::Real, kinds::Size, kinds::Switch;
  constexpr Real kGain = {.min = 0, .max = 1, .above_min = true};
  constexpr Interval kRnrBackoff = {0s, 163'840us};  // §8.5.6.

  const ProcessLock hold;  // A child forked while the table is being made would wait for ever.
  static const Setting* const kTable[] = {
      Row(METAROCE_DEVICE(provider),
          kinds::Name{"udp, dpdk or ibverbs", {"udp", "dpdk", "ibverbs"}},
          "What moves the datagrams."),
      Row(METAROCE_DEVICE(planes), kinds::PlaneList{},
          "Where the device listens, one entry for each plane. With none, on loopback only."),
      Row(METAROCE_DEVICE(udp_port), Count{1, 65280},
          "The device takes the first free port of the 256 from here. Peers need the same value."),
      Row(METAROCE_DEVICE(peer_port), Count{0, 65535},
          "Where to answer a peer that we hold no address of; 0 reads it from its QP number, as "
          "suits ours."),
      Row(METAROCE_DEVICE(source_ports), Count{4, 4096, "ports"},
          "The pool of UDP source ports that gives flows their entropy, shared among the planes."),
      Row(METAROCE_DEVICE(threads), Count{0, kMaxShards, "threads"},
          "The most shards, and so cores, that a device uses. 0 means as many as the process has "
          "cores, up to 16, or one on dpdk."),
      Row(METAROCE_DEVICE(offload), Switch{},
          "Use segmentation and receive offload (GSO, GRO) where the kernel has them."),
      Row(METAROCE_DEVICE(socket_buffer_bytes), Size{4 << 10, 1 << 30},
          "The buffer to ask for on each socket. The kernel may grant less."),
      Row(METAROCE_DEVICE(link_gbps), kinds::Rate{.min = 1e-6, .max = 65535, .or_zero = true},
          "The rate of each plane's link, for pacing and rate hints; 0 asks the provider. Pacing "
          "is "
          "never slower than 0.001."),
      Row(METAROCE_DEVICE(module_path), kinds::Line{"directories between colons"},
          "Where to look first for the module of the provider `dpdk` or `ibverbs`."),
      Row(METAROCE_DEVICE(dpdk_args), kinds::Line{"arguments between spaces"},
          "Further arguments for DPDK's EAL, if the provider `dpdk` starts it."),
      Row(METAROCE_DEVICE(encapsulation), Choice{{"udp", "ethernet", "esun"}},
          "What carries a packet (§4.1). All but `udp` need the provider `dpdk`."),
      Row(METAROCE_DEVICE(progress), Choice{{"automatic", "manual"}},
          "Whether the device has a thread that works whenever no caller does."),
      Row(METAROCE_DEVICE(linger), Interval{0s, 10s},
          "How long a closing device keeps answering after the last data that it received. On udp "
          "it adds three round trips of its farthest peer, unless this is 0."),
      Row(METAROCE_DEVICE(psp_key_file), kinds::Line{"a file name"},
          "A key file from `metaroce keygen`, with which PSP authenticates and encrypts every "
          "packet. Peers need the same key."),
      Row(METAROCE_DEVICE(capture), kinds::Line{"a file name"},
          "A pcap file to capture every packet in. `%p` stands for the process id."),
      Row(METAROCE_DEVICE(capture_limit_bytes), Size{1 << 10, uint64_t{1} << 50},
          "The size at which a capture ends."),
      Row(METAROCE_DEVICE(stat), Switch{},
          "Whether the process's owner can look at the device with `metaroce stat`, and "
          "drain its planes."),
      Row(METAROCE_DEVICE(faults), kinds::FaultList{},
          "Damage done on purpose to the packets that the device sends."),

      Row(METAROCE_QP(mtu), Size{.min = 256, .max = 8192, .power_of_two = true},
          "The largest payload of a packet. It is lowered to what the planes and the peer carry: a "
          "multiple of 8 between our own ends (§2.3.1)."),
      Row(METAROCE_QP(data_dscp), Count{0, 63}, "The DSCP of data packets."),
      Row(METAROCE_QP(ack_dscp), Count{0, 63}, "The DSCP of acks (§4.2.2)."),
      Row(METAROCE_QP(send_last), Switch{},
          "Mark the final packet of a send as Send Last (§8.8.3)."),
      Row(METAROCE_QP(accept_send_without_last), Switch{},
          "Let a short packet end a send that has no Send Last. Safe only with equal MTUs."),

      Row(METAROCE_QP(max_reads), Count{1, 4096, "messages"},
          "Reads and atomics outstanding at once, lowered to the peer's `max_responses` (§5.5)."),
      Row(METAROCE_QP(max_responses), Count{1, 4096, "messages"},
          "The peer's reads and atomics that one tag answers at once. More draw an HRNR."),
      Row(METAROCE_QP(rc_ordering), Switch{},
          "Store what arrives as RC does: the later message wins, and a flag follows its data."),
      Row(METAROCE_QP(fail_on_overflow), Switch{},
          "Stop a tag whose completion did not fit its completion queue (§5.3.5)."),
      Row(METAROCE_QP(resend_datagrams), Switch{},
          "Send a lost UD message again. Turn it off to test a program's own recovery."),

      Row(METAROCE_QP(flows), Count{1, 256, "flows"}, "The most flows that a queue pair sends on."),
      Row(METAROCE_QP(receive_flows), Count{1, 4096, "flows"},
          "The most flows that it accepts from its peer (§5.2.1)."),
      Row(METAROCE_QP(average_window), Count{1, 256, "packets"},
          "The window for each flow before another flow starts (§7.4.2)."),
      Row(METAROCE_QP(port_migration_limit), Count{1, 255, "entropy values"},
          "How many time out in a row before a flow tries another plane (§5.4)."),

      Row(METAROCE_QP(wiring), kinds::WiringTable{},
          "Which of the peer's ports each of our ports reaches (§7.5.4)."),
      Row(METAROCE_QP(port_debounce), Interval{0s, 60s},
          "How long a port that the peer reported down stays out of use at least (§7.5.7)."),
      Row(METAROCE_QP(probe_interval), Interval{10us, 60s},
          "How often a busy queue pair pings a plane that has gone silent."),

      Row(METAROCE_QP(discovery_timeout), Interval{0s, 60s},
          "How long first data waits for a peer that is connected to tell its planes, when only "
          "one address of it is known, as in verbs. Another implementation never does."),
      Row(METAROCE_QP(max_plane_loss), Real{0, 1},
          "The loss rate at which a plane is left, if the others lose far less; 1 never leaves."),

      Row(METAROCE_QP(sack), Choice{{"immediate", "delayed", "off", "adaptive"}},
          "When a hole in a selective ack counts as a loss (§4.6.1)."),
      Row(METAROCE_QP(sack_tolerance), Real{0, 1},
          "The reordering that the delayed mode tolerates, as a fraction of FWND."),
      Row(METAROCE_QP(resend_by_time), Switch{},
          "Resend a retransmission once a packet sent after it is seen to arrive."),
      Row(METAROCE_QP(tail_probe), Switch{},
          "Probe a silent flow before its timeout, to find a loss at the end of a burst."),
      Row(METAROCE_QP(initial_rtt), Interval{1us, 1s},
          "The RTT assumed until the peer first answers (§6.1.3). Until then only one flow times "
          "out."),
      Row(METAROCE_QP(min_rto), Interval{1us, 1s},
          "The shortest retransmission timeout (§4.5.2), and on a long path the least by which an "
          "ack may be late."),
      Row(METAROCE_QP(max_rto), Interval{1ms, 1s},
          "The longest retransmission timeout, unless twice the latest round trip is longer."),
      Row(METAROCE_QP(rto_offset), Interval{0s, 1s}, "Added to the computed timeout (ρ, §4.5.2)."),
      Row(METAROCE_QP(rto_packets), Count{0, 256, "packets"},
          "Resent by one timeout, oldest first; 0 means all (§4.5.3)."),
      Row(METAROCE_QP(rto_linear_retries), Count{0, 255, "timeouts"},
          "Timeouts in a row at even spacing, before the spacing starts to double."),
      Row(METAROCE_QP(entropy_retries), Count{0, 255, "timeouts"},
          "Timeouts retried on the same entropy value before it changes (§4.8)."),
      Row(METAROCE_QP(max_ack_age), Count{1, 32767, "round trips"},
          "The age past which an ack is discarded (§4.2.3)."),
      Row(METAROCE_QP(flow_rtt_gain), kGain,
          "The weight of a new sample in a flow's RTT (§4.5.1)."),
      Row(METAROCE_QP(qp_rtt_gain), kGain, "The weight of a new sample in the queue pair's RTT."),
      Row(METAROCE_QP(small_window), Count{0, 257, "packets"},
          "Below this flow window, every packet asks for an ack (§4.2.1)."),
      Row(METAROCE_QP(ack_delay), Interval{0s, 10ms},
          "How long the ack of a small message waits for a reply to go first; 0 never waits."),

      Row(METAROCE_QP(timeout), Interval{1ms, 24h},
          "How long a queue pair goes without progress before it fails (§10.4), but at least 16 "
          "round trips. In verbs, 4s."),
      Row(METAROCE_QP(ack_timeout), Interval{0s, kEndlessAckTimeout},
          "The timeout of verbs. If longer, it times `retry_count` + 1 replaces `timeout` and "
          "`hrnr_timeout` (§10.4). 24h waits for ever."),
      Row(METAROCE_QP(retry_count), Count{0, 255, "retries"}, "See `ack_timeout`."),
      Row(METAROCE_QP(request_timeout), Interval{0s, 24h},
          "How long a request may stay the oldest of its tag before it fails; 0 sets no limit "
          "(§5.4)."),
      Row(METAROCE_QP(keepalive), Interval{0s, 24h},
          "The silence after which the peer is pinged, so that `timeout` applies; 0 never pings."),
      Row(METAROCE_QP(watch_peer), Switch{},
          "Fail when the peer's process ends, even with no request pending. In verbs, off."),
      Row(METAROCE_QP(close_grace), Interval{0s, 1s},
          "How long a destroyed QP ignores new requests before it refuses them. Verbs programs get "
          "at least 100 ms."),
      Row(METAROCE_QP(hrnr_timeout), Interval{1ms, 24h},
          "How long it waits for a peer that answers HRNR, as one does until it connects (§5.4). "
          "In verbs, 1s."),
      Row(METAROCE_QP(brnr_timeout), Interval{0s, 24h},
          "How long a request waits for the peer to post a receive; 0 waits without limit."),
      Row(METAROCE_QP(hrnr_backoff), kRnrBackoff, "The pause that our HRNR NAKs ask for (§8.5.6)."),
      Row(METAROCE_QP(brnr_backoff), kRnrBackoff, "The pause that our BRNR NAKs ask for (§8.5.6)."),

      Row(METAROCE_QP(congestion_control),
          kinds::Name{.accepts = "telemetry, baseline, or a controller that the program adds",
                      .known = {kBuiltInControllers.begin(), kBuiltInControllers.end()},
                      .open = true},
          "What steers the windows (§6.2)."),
      Row(METAROCE_QP(target_delay), Interval{1us, 100ms},
          "The queueing delay that `telemetry` aims to add, where a few bursts take less."),
      Row(METAROCE_QP(max_random_loss), Real{0, 1},
          "The loss rate above which `telemetry` takes loss for congestion, whatever the delay."),
      Row(METAROCE_QP(epsilon), Real{1, 100},
          "The growth of QWND in each round trip, in packets (ε, §6.1.2)."),
      Row(METAROCE_QP(beta), Real{0.125, 1},
          "The decrease for each marked packet, in packets (β)."),
      Row(METAROCE_QP(lambda), Real{0.125, 1},
          "The decrease for each lost packet, in packets (λ)."),
      Row(METAROCE_QP(qwnd_min), Count{1, 65536, "packets"}, "The least window of a queue pair."),
      Row(METAROCE_QP(fwnd_max), Count{1, 256, "packets"},
          "The largest window of one flow (§6.1.1)."),
      Row(METAROCE_QP(initial_qwnd_max), Count{1, 65536, "packets"},
          "The largest window that fast start reaches (§6.1.3)."),
      Row(METAROCE_QP(fast_start_burst), Count{1, 100, "packets"},
          "What fast start sends on one flow before it starts the next."),
      Row(METAROCE_QP(fast_start_idle), Interval{0s, 24h},
          "The idle time after which fast start begins again; 0 means never (§6.1.3)."),
      Row(METAROCE_QP(skip_high_rtt), Switch{},
          "Do not grow the window of a flow whose RTT is above the smoothed RTT (§6.1.2)."),

      Row(METAROCE_QP(gamma), Real{1, 2},
          "The factor by which a queue pair may exceed its peer's rate hint (γ, §6.3.2)."),
      Row(METAROCE_QP(omega), Interval{0s, 1s},
          "Added to the RTT when a rate hint is turned into a window (ω)."),
      Row(METAROCE_QP(fwnd_floor), Count{0, 256, "packets"},
          "The window that a rate hint leaves to each of the lowest flows (§6.3.3)."),
  };
  return kTable;
}

}  // namespace metaroce
