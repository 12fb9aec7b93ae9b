#include "lib/sim/scenario/plan.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/random.h"

namespace metaroce::scenario {
namespace {

// Keeps these draws apart from those that the network makes from the same seed.
constexpr uint64_t kSeedOffset = 0x706c616e;

// std::shuffle differs between standard libraries.
std::vector<size_t> Shuffled(std::vector<size_t> hosts, Random& random) {
  for (size_t i = hosts.size(); i > 1; --i) std::swap(hosts[i - 1], hosts[random.Below(i)]);
  return hosts;
}

std::vector<size_t> Deranged(const std::vector<size_t>& hosts, Random& random) {
  while (true) {
    std::vector<size_t> peers = Shuffled(hosts, random);
    if (std::equal(hosts.begin(), hosts.end(), peers.begin(), std::not_equal_to())) return peers;
  }
}

void AddPairs(const std::vector<size_t>& from, const std::vector<size_t>& to, size_t qps,
              StreamPlan stream, std::vector<StreamPlan>& streams) {
  for (size_t i = 0; i < from.size(); ++i) {
    stream.from = from[i];
    stream.to = to[i];
    streams.insert(streams.end(), qps, stream);
  }
}

std::vector<size_t> Rotated(std::vector<size_t> hosts, size_t steps) {
  std::rotate(hosts.begin(), hosts.begin() + steps, hosts.end());
  return hosts;
}

// Each QP is a ring of its own, for an equal part of the data. A rank sends its own chunk, and then
// each chunk that it gets, slice by slice: N - 1 steps of reduce-scatter and N - 1 of all-gather.
void AddRing(const std::vector<size_t>& ranks, size_t qps, StreamPlan stream,
             std::vector<StreamPlan>& streams) {
  stream.lead = stream.bytes / ranks.size() / qps;
  stream.bytes = 2 * (ranks.size() - 1) * stream.lead;
  stream.message_size = std::min<uint64_t>(stream.message_size, stream.lead);
  const size_t first = streams.size();
  AddPairs(ranks, Rotated(ranks, 1), qps, stream, streams);
  const size_t count = streams.size() - first;
  for (size_t i = 0; i < count; ++i) streams[first + (i + qps) % count].upstream = first + i;
}

}  // namespace

std::vector<StreamPlan> PlanStreams(const Scenario& scenario, uint64_t seed) {
  Random random(seed ^ kSeedOffset);
  std::vector<StreamPlan> streams;
  for (size_t index = 0; index < scenario.traffic.size(); ++index) {
    const Traffic& traffic = scenario.traffic[index];
    const std::vector<size_t>& hosts = traffic.from;
    StreamPlan stream = {.traffic = index,
                         .bytes = traffic.size,
                         .start = traffic.start,
                         .message_size = traffic.message_size};
    if (traffic.size == 0) stream.stop = traffic.start + traffic.duration;
    switch (traffic.pattern) {
      case Pattern::kStream:
      case Pattern::kIncast:
        AddPairs(hosts, traffic.to, traffic.qps, stream, streams);
        break;
      case Pattern::kPermutation:
        AddPairs(hosts, Deranged(hosts, random), traffic.qps, stream, streams);
        break;
      case Pattern::kRingAllReduce:
        AddRing(traffic.shuffle ? Shuffled(hosts, random) : hosts, traffic.qps, stream, streams);
        break;
      case Pattern::kAllToAll:
        // Each rank starts with the next, so that they do not all start with the same.
        stream.bytes = traffic.size / hosts.size() / traffic.qps;
        for (size_t step = 1; step < hosts.size(); ++step) {
          AddPairs(hosts, Rotated(hosts, step), traffic.qps, stream, streams);
        }
        break;
    }
  }
  return streams;
}

}  // namespace metaroce::scenario
