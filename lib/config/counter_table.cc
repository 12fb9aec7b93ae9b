// The one table of counters. The tools' output and docs/reference.md follow it, so a new counter is
// a member in counters.h and a row here.

#include "metaroce/counters.h"

namespace metaroce {
namespace {

// A counter's name is its member's.
#define METAROCE_COUNTER(member) #member, &Counters::member

constexpr CounterInfo kCounters[] = {
    {METAROCE_COUNTER(data_packets_sent), "Data packets sent, retransmissions included."},
    {METAROCE_COUNTER(data_packets_received), "Data packets accepted, each once."},
    {METAROCE_COUNTER(duplicates_received), "Data packets whose FSN had already arrived."},
    {METAROCE_COUNTER(out_of_window_received),
     "Data packets dropped for an FSN outside the receive window (§5.5)."},
    {METAROCE_COUNTER(ce_marks_received),
     "Data packets that a switch marked as congested (ECN CE)."},

    {METAROCE_COUNTER(retransmissions), "Data packets sent again, for any reason."},
    {METAROCE_COUNTER(sack_retransmissions),
     "Retransmissions of a hole that a selective ack showed (§4.6)."},
    {METAROCE_COUNTER(timeout_retransmissions), "Retransmissions after a timeout (§4.5.3)."},
    {METAROCE_COUNTER(tail_probes),
     "Packets resent ahead of a timeout, to draw an ack from a silent flow."},
    {METAROCE_COUNTER(necessary_retransmissions_received),
     "Retransmissions that brought a packet not yet received."},
    {METAROCE_COUNTER(spurious_retransmissions_received),
     "Retransmissions of a packet already received."},
    {METAROCE_COUNTER(necessary_timeouts_received),
     "Those of the necessary ones that a timeout sent (§8.2)."},
    {METAROCE_COUNTER(spurious_timeouts_received),
     "Those of the spurious ones that a timeout sent."},
    {METAROCE_COUNTER(entropy_changes),
     "Times that a flow took another path within its plane (§4.8)."},
    {METAROCE_COUNTER(plane_changes), "Times that a flow moved to another plane."},

    {METAROCE_COUNTER(plane_failures),
     "Times that a queue pair gave up a plane that was silent or lossy beside the others."},
    {METAROCE_COUNTER(plane_recoveries), "Times that such a plane answered a probe again."},
    {METAROCE_COUNTER(reorderings),
     "Packets seen to arrive after later ones of their flow, as when switches spray (§4.6.1)."},
    {METAROCE_COUNTER(packets_fragmented),
     "Packets sent in parts, since their path is narrower than their MTU."},

    {METAROCE_COUNTER(acks_sent), "Acks sent, SACKs and BRNR NAKs included."},
    {METAROCE_COUNTER(sacks_sent), "Acks sent that showed a hole."},
    {METAROCE_COUNTER(cnp_acks_sent), "Acks sent that reported congestion marks (§8.5.1)."},
    {METAROCE_COUNTER(acks_received), "Acks received, of every kind."},
    {METAROCE_COUNTER(acks_too_old), "Acks discarded as older than `max_ack_age` (§4.2.3)."},
    {METAROCE_COUNTER(acks_of_unsent_data),
     "Acks discarded for acknowledging what was never sent (§4.2.3)."},
    {METAROCE_COUNTER(acks_malformed),
     "Acks discarded because their fields contradict each other."},

    {METAROCE_COUNTER(hrnr_sent),
     "HRNR NAKs sent: the queue pair was not ready for any data (§8.5.6)."},
    {METAROCE_COUNTER(hrnr_received), "HRNR NAKs received."},
    {METAROCE_COUNTER(brnr_sent), "BRNR NAKs sent: a message found no receive posted (§4.10)."},
    {METAROCE_COUNTER(brnr_bits_received), "Packets that the peer refused with BRNR."},
    {METAROCE_COUNTER(brnr_probes_sent),
     "Packets sent after a BRNR backoff, to learn whether a receive is there."},
    {METAROCE_COUNTER(rnr_cancels_sent),
     "RNR-Cancels sent to end a peer's backoff early (§4.10.1)."},

    {METAROCE_COUNTER(rnr_cancels_received), "RNR-Cancels received."},

    {METAROCE_COUNTER(pings_sent),
     "Echo requests sent, by `Ping()` or to watch the peer (§8.7.1)."},
    {METAROCE_COUNTER(pings_answered), "Echo requests that we answered."},
    {METAROCE_COUNTER(peers_discovered), "Peers that told `Discover()` their planes and MTU."},
    {METAROCE_COUNTER(discovery_timeouts),
     "QPs whose peer answered only as another implementation does. They use the given paths."},
    {METAROCE_COUNTER(packets_held),
     "Packets that `rc_ordering` held back, such as the last of a write."},
    {METAROCE_COUNTER(hold_overflows),
     "Such packets refused with BRNR, for lack of room to hold them."},
    {METAROCE_COUNTER(events_dropped), "Asynchronous events lost because too many were waiting."},
    {METAROCE_COUNTER(datagrams_sent), "UD messages sent. They count as data packets too."},
    {METAROCE_COUNTER(datagrams_received), "UD messages placed."},
    {METAROCE_COUNTER(datagrams_dropped),
     "UD and UC messages that found no receive, or had the wrong Q_Key."},
    {METAROCE_COUNTER(datagrams_unconfirmed), "UD sends that completed without a receipt."},

    {METAROCE_COUNTER(flow_naks_sent), "NAKs sent for a flow beyond `receive_flows` (§5.2.1)."},
    {METAROCE_COUNTER(flow_naks_received),
     "NAKs received for a flow that the peer does not support."},
    {METAROCE_COUNTER(invalid_request_naks_sent),
     "Invalid Request NAKs sent, as for a send longer than its receive (§5.5)."},
    {METAROCE_COUNTER(invalid_request_naks_received), "Invalid Request NAKs received."},
    {METAROCE_COUNTER(access_naks_sent),
     "Address Invalid NAKs sent: a wrong key, range or permission (§5.5.1)."},
    {METAROCE_COUNTER(access_naks_received), "Address Invalid NAKs received."},
    {METAROCE_COUNTER(operation_naks_sent), "Operational Error NAKs sent (§5.5)."},
    {METAROCE_COUNTER(operation_naks_received), "Operational Error NAKs received."},

    {METAROCE_COUNTER(crc_errors), "Packets discarded for a wrong mCRC (§4.1)."},
    {METAROCE_COUNTER(psp_without_key), "PSP packets discarded because no key is set."},
    {METAROCE_COUNTER(short_packets), "Packets discarded as too short for their opcode (§8.1.5)."},
    {METAROCE_COUNTER(wrong_transport),
     "Packets discarded for an opcode of another transport (§5.5.2)."},
    {METAROCE_COUNTER(wrong_version), "Packets discarded for a nonzero version (§8.1.2)."},
    {METAROCE_COUNTER(wrong_source_qp),
     "Packets discarded as not of the present connection (§5.2.4)."},
    {METAROCE_COUNTER(unknown_qp), "Packets for a queue pair that the device does not have."},
    {METAROCE_COUNTER(empty_writes_received),
     "Packets discarded for an empty payload that their opcode forbids (§8.2.3)."},

    {METAROCE_COUNTER(unmatched_responses),
     "Responses dropped because no read or atomic awaited them (§5.4)."},

    {METAROCE_COUNTER(qwnd_min_reached), "Times that `qwnd_min` stopped a window from shrinking."},
    {METAROCE_COUNTER(qwnd_max_reached),
     "Times that a window could not grow because it was at its largest."},

    {METAROCE_COUNTER(rcn_reductions), "Packets that rate hints took off a window (§6.3.3)."},
    {METAROCE_COUNTER(rcn_flows_closed), "Flows whose window a rate hint took to zero."},

    {METAROCE_COUNTER(send_drops), "Datagrams that the provider could not send."},
    {METAROCE_COUNTER(receive_overflows), "Datagrams dropped because the receive buffer was full."},
    {METAROCE_COUNTER(wrong_interface),
     "Datagrams for one plane that arrived on the interface of another."},
    {METAROCE_COUNTER(faults_lost), "Datagrams dropped by the `faults` setting."},
    {METAROCE_COUNTER(faults_reordered), "Datagrams held back by the `faults` setting."},
    {METAROCE_COUNTER(faults_duplicated), "Datagrams sent twice by the `faults` setting."},
    {METAROCE_COUNTER(faults_corrupted), "Datagrams damaged by the `faults` setting."},
    {METAROCE_COUNTER(capture_drops),
     "Datagrams missing from the `capture` file, which reached its limit or could not be written."},
    {METAROCE_COUNTER(psp_associations), "PSP security associations set up for sending."},
    {METAROCE_COUNTER(psp_clear_packets), "Packets refused because they were not PSP."},
    {METAROCE_COUNTER(psp_auth_failures), "Packets refused as altered, or under another key."},
    {METAROCE_COUNTER(psp_unknown_association),
     "Packets refused as meant for another process, such as an earlier one on this port."},
    {METAROCE_COUNTER(psp_replays), "Packets refused as repeated, or as far too late."},
};

}  // namespace

std::span<const CounterInfo> DescribeCounters() { return kCounters; }

}  // namespace metaroce
