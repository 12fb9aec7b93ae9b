#include "tools/check/inspection.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/net/psp_header.h"
#include "metaroce/config.h"
#include "providers/wrappers/capture/outer_headers.h"
#include "tools/check/batch.h"
#include "tools/validity/form.h"

namespace metaroce::check {
namespace {

constexpr uint64_t kShownOfEachRule = 10;
constexpr uint8_t kUsualHopLimit = 64;
constexpr size_t kDigestsKept = size_t{1} << 18;
// It bounds the memory that a capture of garbage can take.
constexpr size_t kMostSpis = size_t{1} << 16;

uint64_t Digest(Bytes bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Inspection::Inspection(const InspectionOptions& options)
    : ignored_(options.ignored),
      checker_(
          {.complete = options.strict, .ordered = options.strict, .link_gbps = options.link_gbps}),
      hosts_(options.strict),
      decryptor_(options.keys) {
  results_.key_given = !options.keys.empty();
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

// The header's first four bytes tell PSP on any port. Where they are damaged, a known SPI does.
bool Inspection::SeemsPsp(const Payload& payload) const {
  const Bytes bytes = payload.bytes;
  const bool whole = !payload.truncated && !payload.fragment;
  if (!payload.udp_port || (whole && bytes.size() < kPspOverheadBytes)) return false;
  return StartsLikePsp(bytes) || (psp_ports_[*payload.udp_port] &&
                                  results_.spis.contains(SpiOf(bytes)) && !FindSegmentSize(bytes));
}

void Inspection::Add(const Frame& frame) {
  ++results_.frames;
  const std::optional<Payload> payload = FindPayload(frame);
  if (!payload) {
    ++results_.other_frames;
    return;
  }
  const Bytes bytes = payload->bytes;
  const bool psp = SeemsPsp(*payload);
  const bool seems = psp || SeemsMetaRoce(*payload);
  const bool whole = !payload->truncated && !payload->fragment;
  std::optional<size_t> segment_bytes;
  if (whole && payload->udp_port && (seems || StartsLikePdu(bytes))) {
    segment_bytes = psp ? PspSegmentSize(bytes) : FindSegmentSize(bytes);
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
  if (segment_bytes) (psp ? psp_ports_ : ports_).set(*payload->udp_port);
  const auto take = [&](Bytes packet, size_t segment) {
    if (IsDuplicate(*payload, packet)) {
      ++results_.duplicates;
    } else if (psp) {
      JudgePsp(frame.time, *payload, packet, segment);
    } else {
      if (results_.key_given) ++results_.clear_packets;
      Judge(frame.time, *payload, packet, segment);
    }
  };
  const size_t size = segment_bytes.value_or(bytes.size());
  if (size == bytes.size()) return take(bytes, 0);
  ++results_.batches;
  for (size_t at = 0; at < bytes.size(); at += size) {
    take(bytes.subspan(at, std::min(size, bytes.size() - at)), at / size + 1);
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

size_t Inspection::PspSegmentSize(Bytes datagram) {
  const size_t size = FindPspSegmentSize(datagram);
  // A long capture has ciphertext that looks like a second header, which a right ICV disproves.
  const bool two = size < datagram.size() && datagram.size() <= 2 * size;
  return two && decryptor_.Open(datagram) ? datagram.size() : size;
}

void Inspection::CountPsp(Bytes packet, bool decrypted) {
  const std::optional<PspHeader> header = PspHeader::Read(packet);
  const uint64_t handshakes = header && header->content == PspContent::kHandshake ? 1 : 0;
  ++results_.psp_packets;
  results_.psp_handshakes += handshakes;
  results_.psp_decrypted += decrypted ? 1 : 0;
  const uint32_t spi = SpiOf(packet);
  if (results_.spis.size() == kMostSpis && !results_.spis.contains(spi)) return;
  SpiCounts& counts = results_.spis[spi];
  ++counts.packets;
  counts.handshakes += handshakes;
  counts.decrypted += decrypted ? 1 : 0;
}

void Inspection::JudgePsp(Time time, Payload payload, Bytes packet, size_t segment) {
  const std::optional<Bytes> opened = decryptor_.Open(packet);
  CountPsp(packet, opened.has_value());
  if (!opened) OnWrongIcv(packet, segment);
  if (results_.psp_decrypted > 0) RecordWrongIcvs();
  if (!opened || static_cast<PspContent>(packet[0]) != PspContent::kPdu) return;
  payload.framing.has_mcrc = false;
  Judge(time, payload, *opened, segment);
}

void Inspection::OnWrongIcv(Bytes packet, size_t segment) {
  ++results_.psp_unchecked;
  // Without a key, no connection is seen in part.
  if (!results_.key_given) return;
  checker_.OnMissed();
  if (!decryptor_.MayOpen(SpiOf(packet))) return;
  if (++wrong_icv_count_ > kShownOfEachRule) return;
  const validity::Violation violation = {validity::Rule::kMcrc,
                                         "PSP has the ICV in its place, which is wrong"};
  const std::string summary =
      absl::StrFormat("%d bytes of PSP with SPI 0x%08x", packet.size(), SpiOf(packet));
  wrong_icvs_.push_back({results_.frames, segment, violation, summary});
}

void Inspection::RecordWrongIcvs() {
  std::vector<FoundViolation>& shown = results_.first_violations;
  const uint64_t count = std::exchange(wrong_icv_count_, 0);
  results_.psp_unchecked -= count;
  results_.packets += count;
  for (uint64_t i = 0; i < count; ++i) {
    if (!CountViolation(validity::Rule::kMcrc)) continue;
    // Packets in the clear may have come since.
    shown.insert(std::ranges::upper_bound(shown, wrong_icvs_[i].frame, {}, &FoundViolation::frame),
                 wrong_icvs_[i]);
  }
  wrong_icvs_.clear();
}

void Inspection::Judge(Time time, const Payload& payload, Bytes bytes, size_t segment) {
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
  if (found && CountViolation(found->rule)) {
    results_.first_violations.push_back(
        {results_.frames, segment, *std::move(found), validity::Summarize(bytes, payload.framing)});
  }
}

bool Inspection::CountViolation(validity::Rule rule) {
  if (!ignored_.contains(rule)) return ++results_.broken[rule] <= kShownOfEachRule;
  ++results_.ignored;
  return false;
}

}  // namespace metaroce::check
