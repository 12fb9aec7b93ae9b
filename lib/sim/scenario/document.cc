#include "lib/sim/scenario/document.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/profiles.h"
#include "lib/config/setting.h"
#include "lib/config/toml_file.h"

namespace metaroce::scenario {
namespace {

using Shape = Node::Shape;

constexpr size_t kMaxPathLength = 8;

absl::Status Invalid(absl::string_view source, absl::string_view message) {
  return From(source, absl::InvalidArgumentError(message));
}

auto* Find(auto& table, absl::string_view key) {
  // Only the names of profiles can differ in nothing but their spelling.
  auto found = std::find_if(table.children.begin(), table.children.end(),
                            [&](const Node& child) { return child.key == key; });
  if (found != table.children.end()) return &*found;
  found = std::find_if(table.children.begin(), table.children.end(), [&](const Node& child) {
    return CanonicalName(child.key) == CanonicalName(key);
  });
  return found == table.children.end() ? nullptr : &*found;
}

absl::StatusOr<Node> Convert(const std::string& name, const std::string& key, size_t line,
                             const toml::node& from) {
  Node node = {.key = key, .source = line == 0 ? name : absl::StrCat(name, ":", line)};
  std::vector<TomlEntry> entries;
  if (const toml::table* table = from.as_table()) {
    entries = InFileOrder(*table);
  } else if (from.is_array_of_tables()) {
    node.shape = Shape::kTables;
    for (const toml::node& item : *from.as_array()) {
      entries.push_back({item.source().begin.line, key, &item});
    }
  } else if (std::optional<std::string> text = ValueText(from)) {
    node.shape = Shape::kValue;
    node.text = *std::move(text);
  } else {
    return Invalid(node.source,
                   absl::StrCat(Quote(key), " cannot be a date, a time or a nested list"));
  }
  const bool names_differ = node.shape == Shape::kTable && CanonicalName(key) != kProfilesKey;
  std::set<std::string> seen;
  for (const TomlEntry& entry : entries) {
    if (const std::string word = CanonicalName(entry.key);
        !seen.insert(word).second && names_differ) {
      return AtLine(name, entry.line, SetTwice(word));
    }
    METAROCE_ASSIGN_OR_RETURN(node.children.emplace_back(),
                              Convert(name, entry.key, entry.line, *entry.node));
  }
  return node;
}

absl::Status Set(std::span<const std::string> path, const Node& value, Node& node) {
  if (path.empty() != (node.shape == Shape::kValue)) {
    return Invalid(value.source,
                   absl::StrCat(Quote(node.key),
                                path.empty() ? " is a table; name a key in it" : " is no table"));
  }
  if (path.empty()) {
    node.source = value.source;
    node.text = value.text;
    return absl::OkStatus();
  }
  if (node.shape == Shape::kTable) {
    Node* child = Find(node, path[0]);
    if (child != nullptr && path.size() == 1 && value.text.empty()) {
      node.children.erase(node.children.begin() + (child - node.children.data()));
      return absl::OkStatus();
    }
    if (child == nullptr) {
      child = &node.children.emplace_back(
          Node{path[0], value.source, path.size() == 1 ? Shape::kValue : Shape::kTable});
    }
    return Set(path.subspan(1), value, *child);
  }
  if (size_t index = 0; absl::SimpleAtoi(path[0], &index)) {
    if (index < node.children.size()) return Set(path.subspan(1), value, node.children[index]);
    return Invalid(value.source, absl::StrCat("the [[", node.key, "]] tables are numbered 0 to ",
                                              node.children.size() - 1));
  }
  for (Node& table : node.children) METAROCE_RETURN_IF_ERROR(Set(path, value, table));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Node> ReadDocument(const std::string& path) {
  METAROCE_ASSIGN_OR_RETURN(const toml::table table, ReadTomlFile(path));
  return Convert(path, "", 0, table);
}

absl::StatusOr<Node> ParseDocument(const std::string& name, const std::string& text) {
  METAROCE_ASSIGN_OR_RETURN(const toml::table table, ParseToml(name, text));
  return Convert(name, "", 0, table);
}

absl::Status SetValue(absl::string_view path, const std::string& text, const std::string& source,
                      Node& root) {
  const std::vector<std::string> keys = absl::StrSplit(path, '.');
  if (keys.size() > kMaxPathLength) {
    return Invalid(source, absl::StrCat("nested more than ", kMaxPathLength, " deep"));
  }
  return Set(keys, {.source = source, .text = text}, root);
}

const std::vector<Node>& TableReader::Tables(absl::string_view key) {
  static const std::vector<Node> kNone;
  const Node* node = Take(key, Shape::kTables);
  return node == nullptr ? kNone : node->children;
}

const Node* TableReader::Take(absl::string_view key, Shape shape) {
  known_.push_back(key);
  const Node* node = Find(table_, key);
  if (node == nullptr || node->shape == shape) return node;
  const std::string form = shape == Shape::kValue ? absl::StrCat(key, " = VALUE")
                           : shape == Shape::kTable
                               ? absl::StrCat("one table, [", key, "]")
                               : absl::StrCat("[[", key, "]] tables in the file");
  wrong_value_.Update(Invalid(node->source, absl::StrCat(key, " must be written as ", form)));
  return nullptr;
}

void TableReader::Refuse(const Node& node, absl::string_view accepts, absl::string_view hint) {
  wrong_value_.Update(From(node.source, CannotBe(node.key, node.text, accepts, hint)));
}

void TableReader::Require(bool holds, absl::string_view key, absl::string_view message) {
  if (holds) return;
  const Node* node = Find(table_, key);
  broken_rule_.Update(Invalid((node != nullptr ? *node : table_).source, message));
}

// A wrong value can decide which keys are asked for, and a misspelt key can break a rule.
absl::Status TableReader::Finish() const {
  METAROCE_RETURN_IF_ERROR(wrong_value_);
  for (const Node& child : table_.children) {
    const std::string key = CanonicalName(child.key);
    if (std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
    const std::string hint = Suggestion(key, known_);
    return Invalid(child.source,
                   absl::StrCat(title_, " has no key ", Quote(child.key), "; it takes ",
                                absl::StrJoin(known_, ", "), hint.empty() ? "" : "; ", hint));
  }
  return broken_rule_;
}

}  // namespace metaroce::scenario
