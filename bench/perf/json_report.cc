#include "bench/perf/result.h"

#include <optional>

#include "base/clock.h"
#include "lib/command/json.h"

namespace metaroce::bench {
namespace {

using cli::Json;

Json PlanesOf(const Outcome& outcome, const Result& result) {
  Json planes = Json::array();
  for (size_t plane = 0; plane < outcome.planes.size(); ++plane) {
    Json& entry = planes.emplace_back();
    entry["address"] = outcome.planes[plane];
    entry["bytes"] = result.PlaneBytes(plane);
    entry["share"] = result.PlaneShare(plane);
    entry["bytes_sent"] = result.ours.counters.planes[plane].bytes_sent;
  }
  return planes;
}

void AddParameters(const Outcome& outcome, Json& object) {
  const Parameters& parameters = outcome.parameters;
  object["test"] = parameters.test->name;
  object["role"] = outcome.role == Role::kClient ? "client" : "server";
  object["provider"] = outcome.provider;
  object["peer"] = cli::OrNull(outcome.peer);
  object["mtu"] = outcome.mtu == 0 ? Json() : Json(outcome.mtu);
  object["threads"] = parameters.threads;
  object["shards"] = outcome.shards;
  object["peer_shards"] = outcome.peer_shards;
  object["qps"] = parameters.qps;
  object["duration_s"] = parameters.duration ? Json(Seconds(*parameters.duration)) : Json();
  object["bidirectional"] = parameters.bidirectional;
  object["max_reads"] =
      parameters.fetches() && outcome.max_reads > 0 ? Json(outcome.max_reads) : Json();
  object["atomic_type"] =
      parameters.test->verb == Verb::kAtomic ? Json(parameters.atomic_type()) : Json();
  object["verify"] = parameters.verify;
}

void AddLatency(const std::optional<Latency>& latency, Json& object) {
  const auto add = [&](const char* key, double Latency::* member) {
    object[key] = latency ? Json(*latency.*member) : Json();
  };
  add("latency_us_min", &Latency::min_us);
  add("latency_us_p50", &Latency::p50_us);
  add("latency_us_p99", &Latency::p99_us);
  add("latency_us_p999", &Latency::p999_us);
  add("latency_us_max", &Latency::max_us);
  add("latency_us_mean", &Latency::mean_us);
  add("latency_us_stdev", &Latency::stdev_us);
}

bool EndedByTheClock(const Outcome& outcome, const Result& result) {
  const Parameters& parameters = outcome.parameters;
  const uint64_t senders = parameters.Sends(Role::kServer) ? 2 : 1;
  const uint64_t planned = result.plan.iterations * parameters.qps * senders;
  return parameters.duration || (outcome.status.ok() && result.messages() < planned);
}

void AddResult(const Outcome& outcome, const Result& result, Json& object) {
  object["size"] = result.plan.size;
  object["iterations"] = EndedByTheClock(outcome, result) ? Json() : Json(result.plan.iterations);
  object["tx_depth"] = result.plan.depth;
  object["messages"] = result.messages();
  object["elapsed_s"] = Seconds(result.elapsed());
  object["goodput_gbps"] = result.goodput_gbps();
  object["peak_gbps"] = result.peak_gbps();
  object["messages_per_s"] = result.messages_per_s();
  AddLatency(result.latency(), object);
  object["longest_stall_ms"] = Seconds(result.longest_stall()) * 1e3;
  object["failed"] = result.failed();
  object["verified"] = result.verified;
  object["planes"] = PlanesOf(outcome, result);
  object["counters"] = cli::CountersJson(result.ours.counters);
  object["peer_counters"] = result.peers ? cli::CountersJson(result.peers->counters) : Json();
}

}  // namespace

std::string JsonReport(const Outcome& outcome) {
  const Parameters& parameters = outcome.parameters;
  const Result not_begun = {.plan = MakePlan(parameters, Sizes(parameters).front())};
  Json object;
  AddParameters(outcome, object);
  AddResult(outcome, outcome.results.empty() ? not_begun : outcome.results.back(), object);
  if (parameters.all_sizes) {
    Json results = Json::array();
    for (const Result& result : outcome.results) AddResult(outcome, result, results.emplace_back());
    object["results"] = std::move(results);
  }
  if (!outcome.status.ok()) object["error"] = std::string(outcome.status.message());
  return cli::JsonLine(object);
}

}  // namespace metaroce::bench
