// One sample of a device, in the form that --json prints and docs/fabric.md describes.

#ifndef METAROCE_TOOLS_STAT_SAMPLE_H_
#define METAROCE_TOOLS_STAT_SAMPLE_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"

namespace metaroce::stat_tool {

using Json = nlohmann::json;

// The other end may be of any release, so a key that is missing or of another type reads as empty.
uint64_t Count(const Json& object, const char* key);
double Real(const Json& object, const char* key);
std::string Text(const Json& object, const char* key);
const Json& Part(const Json& object, const char* key);

std::string ValidUtf8(const std::string& text);

// It also sums each plane's figures over the QPs. An error record comes back as the error.
absl::StatusOr<Json> ParseAnswer(const std::string& answer);

// Adds the rates since an earlier sample, to each device that was there then.
void AddRates(const Json& earlier_devices, Json& devices);

struct TableOptions {
  bool all_qps = false;  // Or else a screenful: those in trouble, and then the busiest.
  bool planes_of_qps = false;
};

// As text: each device's planes and QPs, and what is waiting for what.
std::string Tables(const Json& devices, const TableOptions& options);

// In the text exposition format, version 0.0.4.
std::string PrometheusText(const Json& devices);

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_SAMPLE_H_
