#include "bench/perf/encoding.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "base/status.h"

namespace metaroce::bench {
namespace {

using Json = nlohmann::ordered_json;

// Each list of fields serves both directions: `visit` is a Writer or a Reader.
void Fields(Parameters& parameters, auto visit) {
  visit("size", parameters.size);
  visit("all_sizes", parameters.all_sizes);
  visit("iterations", parameters.iterations);
  visit("duration", parameters.duration);
  visit("threads", parameters.threads);
  visit("qps", parameters.qps);
  visit("depth", parameters.depth);
  visit("working_set", parameters.working_set);
  visit("bidirectional", parameters.bidirectional);
  visit("mtu", parameters.mtu);
  visit("max_reads", parameters.max_reads);
  visit("compare_swap", parameters.compare_swap);
  visit("verify", parameters.verify);
}

void Fields(RemoteBuffer& buffer, auto visit) {
  visit("address", buffer.address);
  visit("size", buffer.size);
  visit("key", buffer.key);
}

void Fields(Latency& latency, auto visit) {
  visit("min", latency.min_us);
  visit("max", latency.max_us);
  visit("mean", latency.mean_us);
  visit("stdev", latency.stdev_us);
  visit("p50", latency.p50_us);
  visit("p99", latency.p99_us);
  visit("p999", latency.p999_us);
}

void Fields(PlaneCounters& plane, auto visit) {
  visit("packets_sent", plane.packets_sent);
  visit("bytes_sent", plane.bytes_sent);
  visit("packets_received", plane.packets_received);
  visit("bytes_received", plane.bytes_received);
  visit("retransmissions", plane.retransmissions);
  visit("ce_marks_received", plane.ce_marks_received);
}

void Fields(Counters& counters, auto visit) {
  for (const CounterInfo& counter : DescribeCounters()) {
    visit(std::string(counter.name), counters.*counter.member);
  }
  for (size_t plane = 0; plane < kMaxPlanes; ++plane) {
    visit(std::to_string(plane), counters.planes[plane]);
  }
}

void Fields(Tally& tally, auto visit) {
  visit("completed", tally.completed);
  visit("failed", tally.failed);
  visit("checked", tally.checked);
  visit("elapsed", tally.elapsed);
  visit("longest_stall", tally.longest_stall);
  visit("peak", tally.peak_messages_per_s);
  visit("latency", tally.latency);
  visit("counters", tally.counters);
  visit("error", tally.error);
}

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::same_as<T, std::string>;

struct Writer {
  Json& object;

  template <typename T>
  void operator()(const std::string& name, T& value) const {
    if constexpr (Scalar<T>) {
      object[name] = value;
    } else if constexpr (std::same_as<T, Duration>) {
      object[name] = value.count();
    } else {
      Fields(value, Writer{object[name]});
    }
  }

  template <typename T>
  void operator()(const std::string& name, std::optional<T>& value) const {
    if (value) (*this)(name, *value);
  }
};

// A field that is absent keeps its default, so ends that know different counters still agree.
struct Reader {
  const Json& object;

  template <typename T>
  void operator()(const std::string& name, T& value) const {
    if (!object.contains(name)) return;
    if constexpr (Scalar<T>) {
      object.at(name).get_to(value);
    } else if constexpr (std::same_as<T, Duration>) {
      value = Duration(object.at(name).get<Duration::rep>());
    } else {
      Fields(value, Reader{object.at(name)});
    }
  }

  template <typename T>
  void operator()(const std::string& name, std::optional<T>& value) const {
    if (object.contains(name)) (*this)(name, value.emplace());
  }
};

template <typename T>
std::string Write(T value, Json object = Json::object()) {
  Fields(value, Writer{object});
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <typename T>
absl::StatusOr<T> Read(std::string_view text, std::string* test = nullptr) {
  try {
    const Json object = Json::parse(text);
    if (test != nullptr) object.at("test").get_to(*test);
    T value;
    Fields(value, Reader{object});
    return value;
  } catch (const Json::exception&) {
    return absl::InvalidArgumentError(
        "the peer sent a malformed message; run the same version of metaroce perf at both ends");
  }
}

}  // namespace

std::string Encode(const Parameters& parameters) {
  return Write(parameters, {{"test", parameters.test->name}});
}

std::string Encode(const RemoteBuffer& buffer) { return Write(buffer); }

std::string Encode(const Tally& tally) { return Write(tally); }

absl::StatusOr<Parameters> DecodeParameters(std::string_view text) {
  std::string test;
  METAROCE_ASSIGN_OR_RETURN(Parameters parameters, Read<Parameters>(text, &test));
  METAROCE_ASSIGN_OR_RETURN(parameters.test, FindTest(test));
  METAROCE_RETURN_IF_ERROR(Validate(parameters));
  return parameters;
}

absl::StatusOr<RemoteBuffer> DecodeBuffer(std::string_view text) {
  return Read<RemoteBuffer>(text);
}

absl::StatusOr<Tally> DecodeTally(std::string_view text) { return Read<Tally>(text); }

}  // namespace metaroce::bench
