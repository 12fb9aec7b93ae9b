// The values that the two ends tell each other, as JSON text.

#ifndef METAROCE_BENCH_PERF_ENCODING_H_
#define METAROCE_BENCH_PERF_ENCODING_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "bench/perf/parameters.h"
#include "bench/perf/result.h"
#include "metaroce/buffer.h"

namespace metaroce::bench {

std::string Encode(const Parameters& parameters);
std::string Encode(const RemoteBuffer& buffer);
std::string Encode(const Tally& tally);

// What it returns is valid.
absl::StatusOr<Parameters> DecodeParameters(std::string_view text);
absl::StatusOr<RemoteBuffer> DecodeBuffer(std::string_view text);
absl::StatusOr<Tally> DecodeTally(std::string_view text);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_ENCODING_H_
