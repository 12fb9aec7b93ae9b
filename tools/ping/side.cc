// The first line is an Address in base 64 and the receive capacity. Each port then has a line of
// its largest PDU, carrier, rate, counts between commas, whether it limits the MTU, translated
// source or "-", and error. Each explanation follows on a line, with its members in order.

#include "tools/ping/side.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/text.h"

namespace metaroce::ping {
namespace {

constexpr size_t kMaxPortErrorBytes = 200;
constexpr size_t kMaxExplanationBytes = 1000;

bool DecodePort(const std::string& line, Port& port) {
  const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(' ', 6));
  if (fields.size() != 7) return false;
  const std::vector<std::string> counts = absl::StrSplit(fields[3], ',');
  if (counts.size() != port.heard.size()) return false;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (!absl::SimpleAtoi(counts[i], &port.heard[i])) return false;
  }
  port.translated_source = ParseIpAddress(fields[5]);
  port.error = Printable(fields[6].substr(0, kMaxPortErrorBytes));
  return absl::SimpleAtoi(fields[0], &port.max_pdu) && absl::SimpleAtob(fields[1], &port.carrier) &&
         absl::SimpleAtoi(fields[2], &port.mbps) && absl::SimpleAtob(fields[4], &port.limits_mtu);
}

bool DecodeExplanation(const std::string& line, Explanation& explanation) {
  const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(' ', 3));
  if (fields.size() != 4) return false;
  explanation.text = Printable(fields[3].substr(0, kMaxExplanationBytes));
  return absl::SimpleAtoi(fields[0], &explanation.port) &&
         absl::SimpleAtoi(fields[1], &explanation.peer_port) &&
         absl::SimpleAtob(fields[2], &explanation.misdirected);
}

}  // namespace

Side SideOf(const Provider& provider, uint32_t qp_number, uint32_t mtu) {
  const ProviderInfo& info = provider.info();
  Side side = {.provider = info.name,
               .qp_number = qp_number,
               .mtu = mtu,
               .receive_capacity_bytes = info.receive_capacity_bytes};
  for (const Endpoint& endpoint : info.planes) {
    side.ports.push_back({.endpoint = endpoint, .max_pdu = static_cast<uint32_t>(info.max_pdu)});
  }
  UpdateLinks(provider, side);
  return side;
}

void UpdateLinks(const Provider& provider, Side& side) {
  for (size_t i = 0; i < side.ports.size(); ++i) {
    side.ports[i].carrier = (provider.ports().up >> i & 1) != 0;
    side.ports[i].mbps = provider.ports().mbps[i];
  }
}

void UpdateExplanations(const Provider& provider, const Side& peer, const Wiring& wiring,
                        Side& side) {
  Counters counters;
  provider.AddCounters(counters);
  side.explanations.clear();
  for (uint32_t i = 0; i < side.ports.size(); ++i) {
    for (uint32_t j = 0; j < peer.ports.size(); ++j) {
      if ((wiring[i] >> j & 1) == 0 || !side.ports[i].error.empty()) continue;
      std::string text = provider.ExplainSilence(i, peer.ports[j].endpoint);
      if (text.empty()) continue;
      side.explanations.push_back({i, j, counters.wrong_interface > 0, std::move(text)});
    }
  }
}

std::string Encode(const Side& side) {
  Address address = {.provider = side.provider, .qp_number = side.qp_number, .mtu = side.mtu};
  std::string lines;
  for (const Port& port : side.ports) {
    address.planes.push_back(port.endpoint);
    absl::StrAppend(&lines, "\n", port.max_pdu, port.carrier ? " 1 " : " 0 ", port.mbps, " ",
                    absl::StrJoin(port.heard, ","), port.limits_mtu ? " 1 " : " 0 ",
                    port.translated_source ? FormatIpAddress(*port.translated_source) : "-", " ",
                    Printable(port.error).substr(0, kMaxPortErrorBytes));
  }
  for (const Explanation& each : side.explanations) {
    absl::StrAppend(&lines, "\n", each.port, " ", each.peer_port, each.misdirected ? " 1 " : " 0 ",
                    Printable(each.text));
  }
  return absl::StrCat(absl::Base64Escape(address.Serialize()), " ", side.receive_capacity_bytes,
                      lines);
}

absl::StatusOr<Side> DecodeSide(std::string_view text) {
  const auto malformed = [] {
    return absl::InvalidArgumentError("the description of its planes is malformed");
  };
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n');
  const std::vector<std::string> first = absl::StrSplit(lines[0], ' ');
  std::string bytes;
  if (first.size() != 2 || !absl::Base64Unescape(first[0], &bytes)) return malformed();
  METAROCE_ASSIGN_OR_RETURN(const Address address, Address::Parse(bytes));
  Side side = {.provider = address.provider, .qp_number = address.qp_number, .mtu = address.mtu};
  if (lines.size() < 1 + address.planes.size() ||
      !absl::SimpleAtoi(first[1], &side.receive_capacity_bytes)) {
    return malformed();
  }
  for (size_t i = 0; i < address.planes.size(); ++i) {
    side.ports.push_back({.endpoint = address.planes[i]});
    if (!DecodePort(lines[1 + i], side.ports.back())) return malformed();
  }
  for (size_t i = 1 + address.planes.size(); i < lines.size(); ++i) {
    if (!DecodeExplanation(lines[i], side.explanations.emplace_back())) return malformed();
  }
  return side;
}

}  // namespace metaroce::ping
