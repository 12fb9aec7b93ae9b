#ifndef METAROCE_COUNTERS_H_
#define METAROCE_COUNTERS_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "metaroce/address.h"

namespace metaroce {

inline constexpr size_t kControllerCounters = 64;

// Data packets on one plane. Bytes are payload.
struct PlaneCounters {
  uint64_t packets_sent = 0;  // Retransmissions included.
  uint64_t bytes_sent = 0;
  uint64_t packets_received = 0;  // Only those placed in memory.
  uint64_t bytes_received = 0;
  uint64_t retransmissions = 0;  // On the plane that carried the retransmission.
  uint64_t ce_marks_received = 0;
};

// Totals since the device opened. DescribeCounters() and docs/reference.md explain each.
struct Counters {
  uint64_t data_packets_sent = 0;
  uint64_t data_packets_received = 0;
  uint64_t duplicates_received = 0;
  uint64_t out_of_window_received = 0;
  uint64_t ce_marks_received = 0;

  uint64_t retransmissions = 0;
  uint64_t sack_retransmissions = 0;
  uint64_t timeout_retransmissions = 0;
  uint64_t tail_probes = 0;
  uint64_t necessary_retransmissions_received = 0;
  uint64_t spurious_retransmissions_received = 0;
  uint64_t necessary_timeouts_received = 0;
  uint64_t spurious_timeouts_received = 0;
  uint64_t entropy_changes = 0;
  uint64_t plane_changes = 0;
  uint64_t plane_failures = 0;
  uint64_t plane_recoveries = 0;
  uint64_t reorderings = 0;
  uint64_t packets_fragmented = 0;

  uint64_t acks_sent = 0;
  uint64_t sacks_sent = 0;
  uint64_t cnp_acks_sent = 0;
  uint64_t acks_received = 0;
  uint64_t acks_too_old = 0;
  uint64_t acks_of_unsent_data = 0;
  uint64_t acks_malformed = 0;

  uint64_t hrnr_sent = 0;
  uint64_t hrnr_received = 0;
  uint64_t brnr_sent = 0;
  uint64_t brnr_bits_received = 0;
  uint64_t brnr_probes_sent = 0;
  uint64_t rnr_cancels_sent = 0;
  uint64_t rnr_cancels_received = 0;

  uint64_t pings_sent = 0;
  uint64_t pings_answered = 0;
  uint64_t peers_discovered = 0;
  uint64_t discovery_timeouts = 0;
  uint64_t packets_held = 0;
  uint64_t hold_overflows = 0;
  uint64_t events_dropped = 0;
  uint64_t datagrams_sent = 0;
  uint64_t datagrams_received = 0;
  uint64_t datagrams_dropped = 0;
  uint64_t datagrams_unconfirmed = 0;

  uint64_t flow_naks_sent = 0;
  uint64_t flow_naks_received = 0;
  uint64_t invalid_request_naks_sent = 0;
  uint64_t invalid_request_naks_received = 0;
  uint64_t access_naks_sent = 0;
  uint64_t access_naks_received = 0;
  uint64_t operation_naks_sent = 0;
  uint64_t operation_naks_received = 0;

  uint64_t crc_errors = 0;
  uint64_t psp_without_key = 0;
  uint64_t short_packets = 0;
  uint64_t wrong_transport = 0;
  uint64_t wrong_version = 0;
  uint64_t wrong_source_qp = 0;
  uint64_t unknown_qp = 0;
  uint64_t empty_writes_received = 0;
  uint64_t unmatched_responses = 0;

  uint64_t qwnd_min_reached = 0;
  uint64_t qwnd_max_reached = 0;
  uint64_t rcn_reductions = 0;
  uint64_t rcn_flows_closed = 0;

  // Kept by the provider.
  uint64_t send_drops = 0;
  uint64_t receive_overflows = 0;
  uint64_t wrong_interface = 0;
  uint64_t faults_lost = 0;
  uint64_t faults_reordered = 0;
  uint64_t faults_duplicated = 0;
  uint64_t faults_corrupted = 0;
  uint64_t capture_drops = 0;
  uint64_t psp_associations = 0;
  uint64_t psp_clear_packets = 0;
  uint64_t psp_auth_failures = 0;
  uint64_t psp_unknown_association = 0;
  uint64_t psp_replays = 0;

  std::array<PlaneCounters, kMaxPlanes> planes = {};
  // Entry i counts the round trips below 2^i µs that are in no earlier entry. The last entry also
  // has all longer ones.
  std::array<uint64_t, 20> rtt_histogram = {};
};

// What the congestion controllers of a device have set (§6.2.3).
using ControllerCounters = std::array<uint64_t, kControllerCounters>;

struct CounterInfo {
  std::string_view name;
  uint64_t Counters::* member;
  std::string_view help;
};

// Every counter but the two arrays.
std::span<const CounterInfo> DescribeCounters();

}  // namespace metaroce

#endif  // METAROCE_COUNTERS_H_
