#ifndef METAROCE_TESTS_FUZZ_LEDGER_H_
#define METAROCE_TESTS_FUZZ_LEDGER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "metaroce/metaroce.h"
#include "tests/fuzz/arena.h"

namespace metaroce::fuzz {

// Checks completions against what was posted. Its rules apply whatever the peer sends.
class Ledger {
 public:
  struct Post {
    Operation operation = Operation::kReceive;
    std::optional<uint8_t> tag = {};  // None for a shared receive.
    std::vector<LocalBuffer> buffers = {};
    bool signalled = true;
    bool ordered = false;
  };

  explicit Ledger(Arena& arena) : arena_(arena) {}

  uint64_t next_id() const { return entries_.size(); }
  // Records a post that returned OK, under next_id().
  void Add(Post post);
  void Complete(const Completion& completion);

  // What is pending on the tag need never complete.
  void Forgive(uint8_t tag);
  // Fails if a completion is still owed.
  void CheckSettled() const;

 private:
  struct Entry {
    Post post;
    bool owed = false;
    bool completed = false;
  };

  void Lend(const Post& post, int change);

  Arena& arena_;
  std::vector<Entry> entries_;
  // For each tag's requests, and its receives.
  std::map<std::pair<uint8_t, bool>, uint64_t> last_completed_;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_LEDGER_H_
