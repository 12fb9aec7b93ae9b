// A scenario file as a tree of text, so that a value from the command line is read just like one
// from the file, and each can say where it came from.

#ifndef METAROCE_LIB_SIM_SCENARIO_DOCUMENT_H_
#define METAROCE_LIB_SIM_SCENARIO_DOCUMENT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/config/kinds.h"

namespace metaroce::scenario {

struct Node {
  enum class Shape { kValue, kTable, kTables };

  std::string key = {};     // As it was typed. Letter case, and - for _, make no difference.
  std::string source = {};  // "incast.toml:7", or "--set fabric.planes=4".
  Shape shape = Shape::kTable;
  std::string text = {};  // Of a value. An array is a list between commas.
  std::vector<Node> children = {};
};

absl::StatusOr<Node> ReadDocument(const std::string& path);
// `name` stands for the file in errors.
absl::StatusOr<Node> ParseDocument(const std::string& name, const std::string& text);

// Sets the value at a path such as "fabric.planes". In a list of tables, "traffic.1.size" is for
// the second and "traffic.size" for all. Empty text removes the key.
absl::Status SetValue(absl::string_view path, const std::string& text, const std::string& source,
                      Node& root);

// Reads one table. Mistakes wait for Finish(), which also refuses every key not asked for.
class TableReader {
 public:
  // `title` is what errors call the table.
  TableReader(const Node& table, std::string title) : table_(table), title_(std::move(title)) {}

  // `kind` is as in lib/config/kinds.h. Returns whether the key is there.
  template <typename Kind, typename T>
  bool Read(absl::string_view key, const Kind& kind, T& out) {
    const Node* node = Take(key, Node::Shape::kValue);
    if (node == nullptr) return false;
    const auto value = kinds::Read(kind, node->text);
    if (value.ok()) {
      out = static_cast<T>(*value);
    } else {
      Refuse(*node, kind.Accepts(), value.status().message());
    }
    return true;
  }

  // Null if absent.
  const Node* Table(absl::string_view key) { return Take(key, Node::Shape::kTable); }
  const std::vector<Node>& Tables(absl::string_view key);

  // A mistake that joins several values, at `key` if it is there and else at the table.
  void Require(bool holds, absl::string_view key, absl::string_view message);

  absl::Status Finish() const;

 private:
  const Node* Take(absl::string_view key, Node::Shape shape);
  void Refuse(const Node& node, absl::string_view accepts, absl::string_view hint);

  const Node& table_;
  std::string title_;
  std::vector<absl::string_view> known_;
  absl::Status wrong_value_;
  absl::Status broken_rule_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_DOCUMENT_H_
