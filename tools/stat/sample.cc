#include "tools/stat/sample.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace metaroce::stat_tool {
namespace {

std::pair<std::string, Json> ParseRecord(absl::string_view line) {
  const std::vector<absl::string_view> words = absl::StrSplit(line, '\t');
  Json fields = Json::object();
  for (size_t i = 1; i < words.size(); ++i) {
    const size_t mark = words[i].find_first_of("=:");
    if (mark == absl::string_view::npos) continue;
    const std::string key = ValidUtf8(std::string(words[i].substr(0, mark)));
    const absl::string_view value = words[i].substr(mark + 1);
    if (words[i][mark] == ':') {
      fields[key] = ValidUtf8(std::string(value));
    } else if (uint64_t number = 0; absl::SimpleAtoi(value, &number)) {
      fields[key] = number;
    }
  }
  return {std::string(words[0]), std::move(fields)};
}

Json WithLists(Json object, const char* first, const char* second) {
  object[first] = object[second] = Json::array();
  return object;
}

void SumOverQueuePairs(const Json& qps, Json& plane) {
  std::map<std::string, uint64_t> sums;
  uint64_t rtt_ns = 0;
  uint64_t measured = 0;
  uint64_t users = 0;
  uint64_t avoiders = 0;
  bool failed = false;
  const uint64_t number = Count(plane, "plane");
  for (const Json& qp : qps) {
    for (const Json& use : Part(qp, "planes")) {
      if (Count(use, "plane") != number) continue;
      for (const char* key : {"window", "in_flight", "recent_packets", "recent_losses"}) {
        sums[key] += Count(use, key);
      }
      rtt_ns += Count(use, "rtt_ns");
      measured += use.count("rtt_ns");
      ++(Text(use, "state") == "up" ? users : avoiders);
      failed = failed || Text(use, "state") == "failed";
    }
  }
  for (const auto& [key, sum] : sums) plane[key] = sum;
  if (measured > 0) plane["rtt_ns"] = rtt_ns / measured;
  if (failed && users == 0 && Text(plane, "state") == "up") plane["state"] = "failed";
  plane["qps_using"] = users;
  plane["qps_avoiding"] = avoiders;
}

void AddOwnRates(const Json& before, double seconds, Json& now) {
  // A QP's number may have passed to a new one.
  const auto rate = [&](const char* key) {
    const uint64_t total = Count(now, key);
    const uint64_t base = Count(before, key);
    return static_cast<double>(total >= base ? total - base : total) / seconds;
  };
  // Nothing counts the bytes that are sent again, so they are taken to be packets of average size.
  const double packets = rate("packets_sent");
  const double fresh = packets > 0 ? std::max(0.0, 1 - rate("retransmissions") / packets) : 0;
  now["send_gbps"] = rate("bytes_sent") * fresh * 8e-9;
  now["receive_gbps"] = rate("bytes_received") * 8e-9;
  now["retransmissions_per_s"] = rate("retransmissions");
  now["marks_per_s"] = rate("marks");
}

// For an object, and the planes and QPs in it. One that is new began at zero.
void AddRatesWithin(const Json& before, double seconds, Json& now) {
  AddOwnRates(before, seconds, now);
  for (const auto& [list, key] : {std::pair("planes", "plane"), std::pair("qps", "qp")}) {
    if (!Part(now, list).is_array()) continue;
    std::map<uint64_t, const Json*> earlier;
    for (const Json& each : Part(before, list)) earlier[Count(each, key)] = &each;
    const Json nothing;
    for (Json& each : now[list]) {
      const Json* match = earlier[Count(each, key)];
      AddRatesWithin(match != nullptr ? *match : nothing, seconds, each);
    }
  }
}

}  // namespace

const Json& Part(const Json& object, const char* key) {
  static const Json kNothing;
  const auto found = object.find(key);
  return found == object.end() ? kNothing : *found;
}

uint64_t Count(const Json& object, const char* key) {
  const Json& value = Part(object, key);
  return value.is_number_unsigned() ? value.get<uint64_t>() : 0;
}

double Real(const Json& object, const char* key) {
  const Json& value = Part(object, key);
  return value.is_number() ? value.get<double>() : 0;
}

std::string Text(const Json& object, const char* key) {
  const Json& value = Part(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string ValidUtf8(const std::string& text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace))
      .get<std::string>();
}

absl::StatusOr<Json> ParseAnswer(const std::string& answer) {
  Json device = WithLists(Json::object(), "planes", "qps");
  for (const absl::string_view line : absl::StrSplit(answer, '\n', absl::SkipEmpty())) {
    auto [kind, fields] = ParseRecord(line);
    Json& qps = device["qps"];
    if (kind == "error") return absl::UnavailableError(Text(fields, "message"));
    if (kind == "device") {
      device = WithLists(std::move(fields), "planes", "qps");
    } else if (kind == "counters") {
      device["counters"] = std::move(fields);
    } else if (kind == "plane") {
      device["planes"].push_back(std::move(fields));
    } else if (kind == "qp") {
      qps.push_back(WithLists(std::move(fields), "planes", "tags"));
    } else if ((kind == "qp_plane" || kind == "tag") && !qps.empty()) {
      qps.back()[kind == "tag" ? "tags" : "planes"].push_back(std::move(fields));
    } else if (kind == "oldest" && !qps.empty() && !qps.back()["tags"].empty()) {
      qps.back()["tags"].back()["oldest"] = std::move(fields);
    }
  }
  for (Json& plane : device["planes"]) SumOverQueuePairs(Part(device, "qps"), plane);
  return device;
}

void AddRates(const Json& earlier_devices, Json& devices) {
  for (Json& device : devices) {
    for (const Json& before : earlier_devices) {
      const double seconds = (Real(device, "clock_ns") - Real(before, "clock_ns")) * 1e-9;
      if (Count(before, "pid") == Count(device, "pid") &&
          Text(before, "device") == Text(device, "device") && seconds > 0) {
        AddRatesWithin(before, seconds, device);
      }
    }
  }
}

}  // namespace metaroce::stat_tool
