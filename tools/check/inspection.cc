#include "tools/check/inspection.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "metaroce/config.h"
#include "providers/wrappers/capture/outer_headers.h"
#include "tools/check/batch.h"
#include "tools/validity/form.h"

namespace metaroce::check {
namespace {

constexpr uint64_t kShownOfEachRule = 10;
constexpr uint8_t kUsualHopLimit = 64;
constexpr size_t kDigestsKept = size_t{1} << 18;

uint64_t Digest(Bytes bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Inspection::Inspection(const InspectionOptions& options)
    : ignored_(options.ignored),
      checker_(
          {.complete = options.strict, .ordered = options.strict, .link_gbps = options.link_gbps}),
      hosts_(options.strict) {
  ports_.set(kDefaultPort);
  if (options.port) ports_.set(*options.port);
}

bool Inspection::SeemsMetaRoce(const Payload& payload) const {
  // The direct type is an experimental one, which others use too.
  if (!payload.udp_port) {
    return !payload.bytes.empty() && wire::IsMetaRoce(static_cast<wire::Opcode>(payload.bytes[0]));
  }
  const uint32_t port = *payload.udp_port;
  return ports_[port] ||
         (port - kDefaultPort < capture::kListeningPorts && StartsLikePdu(payload.bytes));
}

void Inspection::Add(const Frame& frame) {
  ++results_.frames;
  const std::optional<Payload> payload = FindPayload(frame);
  if (!payload) {
    ++results_.other_frames;
    return;
  }
  const Bytes bytes = payload->bytes;
  const bool seems = SeemsMetaRoce(*payload);
  const bool whole = !payload->truncated && !payload->fragment;
  std::optional<size_t> segment_bytes;
  if (whole && payload->udp_port && (seems || StartsLikePdu(bytes))) {
    segment_bytes = FindSegmentSize(bytes);
  }
  if (!seems && !segment_bytes) {
    ++results_.other_frames;
    return;
  }
  if (!whole) {
    ++(payload->fragment ? results_.fragmented_frames : results_.truncated_frames);
    checker_.OnMissed();
    return;
  }
  if (segment_bytes) ports_.set(*payload->udp_port);
  const size_t size = segment_bytes.value_or(bytes.size());
  if (size == bytes.size()) return Judge(frame.time, *payload, bytes, 0);
  ++results_.batches;
  for (size_t at = 0; at < bytes.size(); at += size) {
    Judge(frame.time, *payload, bytes.subspan(at, std::min(size, bytes.size() - at)),
          at / size + 1);
  }
}

// A packet shows on each interface that it crosses, and a network may repeat it. A retransmission
// differs from its original in R and in its timestamp.
bool Inspection::IsDuplicate(const Payload& payload, Bytes pdu) {
  if (latest_.size() == kDigestsKept) earlier_ = std::exchange(latest_, {});
  const uint64_t digest =
      Digest(pdu) + 3 * Digest(payload.source) + 5 * Digest(payload.destination);
  return earlier_.contains(digest) || !latest_.insert(digest).second;
}

// A host may use a high limit for all that it sends, so the high bit then does not mean a
// retransmission.
bool Inspection::MisusesHopLimit(const Payload& payload, const wire::Pdu& pdu) {
  if (!payload.hop_limit || !pdu.layout().Has(wire::kMeth) || pdu.AsData().meth.retransmission) {
    return false;
  }
  if (*payload.hop_limit <= kUsualHopLimit && low_hop_limits_.size() < kDigestsKept) {
    low_hop_limits_.insert(payload.source);
  }
  return *payload.hop_limit >= 0x80 && low_hop_limits_.contains(payload.source);
}

void Inspection::Judge(Time time, const Payload& payload, Bytes bytes, size_t segment) {
  if (IsDuplicate(payload, bytes)) {
    ++results_.duplicates;
    return;
  }
  ++results_.packets;
  const wire::Pdu pdu(bytes, payload.framing);
  const Hosts::Pair hosts = pdu.validity() == wire::Validity::kValid
                                ? hosts_.Identify(time, payload, pdu)
                                : Hosts::Pair();
  checker_.SetFraming(payload.framing);
  validity::Finding found = checker_.Check(time, hosts.source, hosts.destination, bytes);
  if (checker_.options().ordered && !checker_.options().complete) ++results_.not_strict;
  results_.retransmissions = checker_.totals().retransmissions;
  results_.overtaken = checker_.totals().overtaken;
  results_.datagrams = checker_.totals().datagrams;
  results_.receipts = checker_.totals().receipts;
  // The checker remembers no packet of a wrong form, and must not blame later packets for the gap.
  if (found && validity::CheckForm(bytes, pdu, checker_.options())) checker_.OnMissed();
  // The checksum of a batch was never on the wire.
  if (!found && payload.bad_checksum && segment == 0) {
    found = validity::Violation{validity::Rule::kUdpChecksum};
  }
  if (!found && MisusesHopLimit(payload, pdu))
    found = validity::Violation{validity::Rule::kHopLimit};
  if (!found) return;
  if (ignored_.contains(found->rule)) {
    ++results_.ignored;
  } else if (++results_.broken[found->rule] <= kShownOfEachRule) {
    results_.first_violations.push_back(
        {results_.frames, segment, *std::move(found), validity::Summarize(bytes, payload.framing)});
  }
}

}  // namespace metaroce::check
