// What the commands' JSON reports share.

#ifndef METAROCE_LIB_COMMAND_JSON_H_
#define METAROCE_LIB_COMMAND_JSON_H_

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "metaroce/counters.h"

namespace metaroce::cli {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8, as in a name or in what a peer sent, become U+FFFD.
inline std::string JsonLine(const Json& json, bool only_ascii = false) {
  return json.dump(-1, ' ', only_ascii, Json::error_handler_t::replace) + "\n";
}

inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// An array of convert(item).
Json JsonList(const auto& items, auto convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

inline Json CountersJson(const Counters& counters) {
  Json object = Json::object();
  for (const CounterInfo& counter : DescribeCounters()) {
    object[std::string(counter.name)] = counters.*counter.member;
  }
  return object;
}

}  // namespace metaroce::cli

#endif  // METAROCE_LIB_COMMAND_JSON_H_
