#include "tools/ping/diagnosis.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/ping/prober.h"
#include "tools/support/packet_size.h"

namespace metaroce::ping {
namespace {

// Waking a process varies by less than this.
constexpr double kDelayMarginUs = 200;
// Fewer round trips say too little of delay.
constexpr uint32_t kLeastRoundTrips = 20;

// The figures of the good planes, with which each plane is compared.
struct Reference {
  uint32_t mtu = 0;
  double min_us = std::numeric_limits<double>::infinity();
  double p99_us = std::numeric_limits<double>::infinity();
  uint32_t mbps = 0;
  double gbps = 0;
};

// That of the slower end, or 0 if neither is known.
uint32_t LinkMbps(const Survey& survey, const Measurement& plane) {
  const uint32_t ours = survey.client_port(plane).mbps;
  const uint32_t theirs = survey.server_port(plane).mbps;
  return ours == 0 || theirs == 0 ? std::max(ours, theirs) : std::min(ours, theirs);
}

Reference ReferenceOf(const Survey& survey) {
  Reference reference = {.mtu = 256, .gbps = UsualGbps(survey.planes)};
  for (const Measurement& plane : survey.planes) {
    const size_t max_bytes = MaxProbeBytes(survey.client_port(plane), survey.server_port(plane));
    reference.mtu = std::max(reference.mtu, MtuFor(max_bytes));
    // A port that is down has no rate, which would leave only the faster end's.
    if (plane.received > 0) reference.mbps = std::max(reference.mbps, LinkMbps(survey, plane));
    if (plane.received < kLeastRoundTrips) continue;
    reference.min_us = std::min(reference.min_us, plane.rtt->min_us);
    reference.p99_us = std::min(reference.p99_us, plane.rtt->p99_us);
  }
  reference.mtu = std::min({reference.mtu, survey.client.mtu, survey.server.mtu});
  return reference;
}

// What the two hosts say of the pair.
std::string Explanations(const Survey& survey, const Measurement& plane, bool only_misdirected) {
  std::vector<std::string> parts;
  const auto add = [&](const char* where, const Side& side, uint32_t port, uint32_t peer_port) {
    for (const Explanation& each : side.explanations) {
      if (each.port != port || each.peer_port != peer_port) continue;
      if (each.misdirected || !only_misdirected) parts.push_back(where + each.text);
    }
  };
  add("On the client, ", survey.client, plane.client_port, plane.server_port);
  add("On the server, ", survey.server, plane.server_port, plane.client_port);
  return absl::StrJoin(parts, ". ");
}

// A device may listen on the port of any ProviderInfo::instance.
std::string PortsToOpen(const Survey& survey) {
  if (!survey.client.uses_udp()) return "";
  return absl::StrCat(". A firewall must pass UDP ports ", survey.udp_port, " to ",
                      std::min<uint32_t>(survey.udp_port + UINT8_MAX, UINT16_MAX),
                      " both ways, from any source port");
}

std::string WhyUnanswered(const Survey& survey, const Measurement& plane,
                          const std::string& causes) {
  if (const std::optional<IpAddress>& source = survey.server_port(plane).translated_source) {
    return absl::StrCat("They came from ", FormatIpAddress(*source), ", not from ",
                        FormatIpAddress(survey.client_port(plane).endpoint.host),
                        ", and answers do not return through that NAT: the hosts need routes to "
                        "each other without NAT",
                        causes.empty() ? "" : ". ", causes);
  }
  return absl::StrCat(causes, causes.empty() ? "Check" : ". Otherwise check",
                      " the way back: NAT or a one-way firewall is the likely cause",
                      PortsToOpen(survey));
}

// Each of these returns "" if the plane does not have that fault.

std::string WhyDead(const Survey& survey, const Measurement& plane) {
  if (!plane.skip_reason.empty()) return plane.skip_reason;
  if (plane.received > 0) return "";
  if (!survey.client_port(plane).carrier) return "the client's port has no carrier";
  if (!survey.server_port(plane).carrier) return "the server's port has no carrier";
  const std::optional<uint32_t> arrived = survey.Arrived(plane);
  const std::string causes = Explanations(survey, plane, /*only_misdirected=*/false);
  if (arrived > 0U) {
    return absl::StrFormat(
        "%d of %d probes reached the server, but no answer came back in time. %s", *arrived,
        plane.sent, WhyUnanswered(survey, plane, causes));
  }
  const char* outcome = arrived ? "reached the server" : "was answered";
  // Probes wait for PSP's handshake, so none arrives either if only the way back is blocked.
  if (survey.psp_bytes > 0)
    outcome = "was answered, so PSP's handshake is lost one way or the other";
  return absl::StrFormat("none of %d probes %s. %s", plane.sent, outcome,
                         causes.empty() ? "Check the switches, routes and firewalls, and that both "
                                          "ends list their planes in the same order" +
                                              PortsToOpen(survey)
                                        : causes);
}

std::string WhyLossy(const Survey& survey, const Measurement& plane, const Plan& plan) {
  if (plane.usable() && !plane.largest_pdu) return "it stopped answering during the test";
  if (plane.loss() <= plan.max_loss) return "";
  std::string text = absl::StrFormat("%d of %d probes (%.3g%%) were lost",
                                     plane.sent - plane.received, plane.sent, 100 * plane.loss());
  if (const std::optional<uint32_t> arrived = survey.Arrived(plane)) {
    absl::StrAppend(&text, ", ", plane.sent - *arrived, " on the way to the server and ",
                    *arrived - plane.received, " on the way back");
  }
  if (plane.dead_paths > 0) {
    absl::StrAppend(&text, ". ", plane.dead_paths, " of its ", plane.paths,
                    " paths lose everything, which points to a link between switches");
  }
  return text;
}

std::string WhySmall(const Survey& survey, const Measurement& plane, const Reference& reference) {
  if (!plane.largest_pdu) return "";
  const size_t largest = *plane.largest_pdu;
  const Survey::Fit fit = survey.FitOn(plane);
  if (fit == Survey::Fit::kWhole && MtuFor(largest) >= reference.mtu) return "";
  const uint32_t mtu = fit == Survey::Fit::kWhole ? reference.mtu : survey.MtuOfEnds();
  const Port& ours = survey.client_port(plane);
  const Port& theirs = survey.server_port(plane);
  std::string text = absl::StrCat("it carries PDUs of up to ", largest, " bytes");
  size_t needed = FullPdu(mtu);
  if (survey.client.provider == "udp") {
    const size_t outer = UdpAndIpBytes(ours.endpoint.host) + survey.psp_bytes;
    absl::StrAppend(&text, ", a link MTU of ", largest + outer);
    needed += outer;
  }
  absl::StrAppend(&text, ", and mtu ", mtu, " needs ", needed, ". ");
  if (largest == MaxProbeBytes(ours, theirs)) {
    const Port& narrower = ours.max_pdu <= theirs.max_pdu ? ours : theirs;
    const char* const one =
        &narrower == &ours ? "the client's interface" : "the server's interface";
    return absl::StrCat(text, "The limit is ",
                        ours.max_pdu == theirs.max_pdu ? "the interface at each end" : one,
                        narrower.limits_mtu ? ", and it lowers mtu on every plane" : "");
  }
  constexpr std::array kOutcomes = {"", ", so a QP lowers its MTU",
                                    ", so a QP sends full packets as fragments, which is slower",
                                    ", so a QP's full packets never arrive"};
  absl::StrAppend(&text, "Larger ones are dropped on the way", kOutcomes[static_cast<size_t>(fit)],
                  ": raise the MTU of the switches");
  const uint32_t allowed = MtuFor(largest);
  return allowed == 0 ? text : absl::StrCat(text, ", or set mtu=", allowed);
}

std::string WhySlow(const Survey& survey, const Measurement& plane, const Plan& plan,
                    const Reference& reference) {
  const uint32_t mbps = LinkMbps(survey, plane);
  if (mbps != 0 && mbps < plan.min_share * reference.mbps) {
    return absl::StrFormat("its link runs at %g Gbit/s, and another plane's at %g", mbps / 1e3,
                           reference.mbps / 1e3);
  }
  const auto exceeds = [&](double us, double usual_us) {
    return plane.received >= kLeastRoundTrips && us * plan.min_share > usual_us &&
           us > usual_us + kDelayMarginUs;
  };
  if (exceeds(plane.rtt->min_us, reference.min_us)) {
    return absl::StrCat("its shortest round trip is ", Microseconds(plane.rtt->min_us),
                        ", and another plane's ", Microseconds(reference.min_us));
  }
  if (exceeds(plane.rtt->p50_us, reference.p99_us)) {
    return absl::StrCat("half of its round trips take ", Microseconds(plane.rtt->p50_us),
                        " or more, and nearly all of another plane's under ",
                        Microseconds(reference.p99_us), ". Look for a queue");
  }
  // Heavy loss slows a stream by itself, and has its own finding.
  if (plane.gbps && plane.loss() < 0.1 && *plane.gbps < plan.min_share * reference.gbps) {
    return absl::StrFormat("it echoes %.3g Gbit/s at best, and a good plane %.3g", *plane.gbps,
                           reference.gbps);
  }
  return "";
}

}  // namespace

std::optional<uint32_t> Survey::Arrived(const Measurement& plane) const {
  if (!tallied) return std::nullopt;
  return std::clamp(server_port(plane).heard[plane.client_port], plane.received, plane.sent);
}

uint32_t Survey::MtuOfEnds() const {
  uint32_t mtu = std::min(client.mtu, server.mtu);
  for (const Side* side : {&client, &server}) {
    for (const Port& port : side->ports) {
      if (port.error.empty() && port.limits_mtu)
        mtu = std::min(mtu, wire::LargestMtu(port.max_pdu));
    }
  }
  return mtu;
}

uint32_t Survey::QpMtu() const {
  uint32_t widest = 0;
  for (const Measurement& plane : planes) {
    widest = std::max(widest, wire::LargestMtu(plane.largest_pdu.value_or(0)));
  }
  return widest == 0 ? MtuOfEnds() : std::min(MtuOfEnds(), widest);
}

Survey::Fit Survey::FitOn(const Measurement& plane) const {
  if (plane.largest_pdu >= FullPdu(MtuOfEnds())) return Fit::kWhole;
  if (plane.largest_pdu >= FullPdu(QpMtu())) return Fit::kLowered;
  return plane.largest_pdu >= FullPdu(wire::kMinMtu) ? Fit::kFragments : Fit::kDropped;
}

std::string Survey::NameOf(const Measurement& plane) const {
  if (wiring == kPlanarWiring) return absl::StrCat(plane.client_port);
  return absl::StrCat(plane.client_port, ":", plane.server_port);
}

std::vector<Finding> Diagnose(const Survey& survey, const Plan& plan) {
  std::vector<Finding> findings;
  const size_t ours = survey.client.ports.size();
  const size_t theirs = survey.server.ports.size();
  if (survey.planes.empty()) {
    findings.push_back({"wiring", {}, "no ports are joined", "check the setting wiring"});
  } else if (survey.wiring == kPlanarWiring && ours != theirs) {
    findings.push_back({"wiring",
                        {},
                        "the ends have unequal numbers of planes",
                        absl::StrFormat("the client has %d and the server %d. Give both --planes, "
                                        "or set wiring",
                                        ours, theirs)});
  }
  if (!survey.server_has_udp_port) {
    findings.push_back(
        {"wiring",
         {},
         "the ends have unequal settings of udp_port",
         "verbs programs cannot connect, and a narrow path is not found. Give both the same"});
  }
  const Reference reference = ReferenceOf(survey);
  for (size_t i = 0; i < survey.planes.size(); ++i) {
    const Measurement& plane = survey.planes[i];
    const auto add = [&](const char* kind, const char* predicate, std::string detail) {
      if (detail.empty()) return;
      findings.push_back({kind, i, absl::StrCat("plane ", survey.NameOf(plane), " ", predicate),
                          std::move(detail)});
    };
    add("dead", "is dead", WhyDead(survey, plane));
    if (plane.received == 0) continue;
    add("wrong_interface", "is heard on the wrong interface",
        Explanations(survey, plane, /*only_misdirected=*/true));
    add("lossy", "is lossy", WhyLossy(survey, plane, plan));
    add("small_mtu", "has a small MTU", WhySmall(survey, plane, reference));
    add("slow", "is slow", WhySlow(survey, plane, plan, reference));
  }
  return findings;
}

absl::Status StatusOf(const std::vector<Finding>& findings) {
  constexpr size_t kMostNamed = 16;
  if (findings.empty()) return absl::OkStatus();
  const size_t named = std::min(findings.size(), kMostNamed);
  std::string text =
      absl::StrJoin(findings.begin(), findings.begin() + named, "; ",
                    [](std::string* out, const Finding& finding) { *out += finding.headline; });
  if (named < findings.size()) absl::StrAppend(&text, "; and ", findings.size() - named, " more");
  return absl::UnavailableError(text);
}

std::string Microseconds(double us) {
  return us < 1000 ? absl::StrFormat("%.1f us", us) : absl::StrFormat("%.2f ms", us / 1000);
}

}  // namespace metaroce::ping
