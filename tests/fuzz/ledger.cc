#include "tests/fuzz/ledger.h"

#include "tests/fuzz/target.h"

namespace metaroce::fuzz {
namespace {

bool IsReceive(Operation operation) {
  return operation == Operation::kReceive || operation == Operation::kReceiveWrite ||
         operation == Operation::kReceiveRead;
}

void CheckLength(const Ledger::Post& post, const Completion& completion) {
  uint64_t size = 0;
  for (const LocalBuffer& buffer : post.buffers) size += buffer.size;
  if (completion.operation == Operation::kReceive) {
    FUZZ_CHECK(completion.bytes <= size);
  } else if (!IsReceive(completion.operation) && completion.operation != Operation::kPing) {
    FUZZ_CHECK(completion.bytes == size);
  }
}

}  // namespace

void Ledger::Add(Post post) {
  Lend(post, 1);
  const bool owed = post.signalled && post.tag;
  entries_.push_back({std::move(post), owed});
}

void Ledger::Complete(const Completion& completion) {
  FUZZ_CHECK(completion.id < entries_.size());
  Entry& entry = entries_[completion.id];
  const Post& post = entry.post;
  FUZZ_CHECK(!std::exchange(entry.completed, true));
  FUZZ_CHECK(completion.ok() == completion.cause.ok());
  FUZZ_CHECK(post.signalled || !completion.ok());
  FUZZ_CHECK(post.tag.value_or(completion.tag) == completion.tag);
  const bool receive = IsReceive(completion.operation);
  FUZZ_CHECK(post.operation == (receive ? Operation::kReceive : completion.operation));
  if (completion.ok()) CheckLength(post, completion);
  if (post.ordered) {
    FUZZ_CHECK(std::exchange(last_completed_[{completion.tag, receive}], completion.id) <=
               completion.id);
  }
  Lend(post, -1);
}

void Ledger::Forgive(uint8_t tag) {
  for (Entry& entry : entries_) {
    if (entry.post.tag == tag) entry.owed = false;
  }
}

void Ledger::CheckSettled() const {
  for (const Entry& entry : entries_) FUZZ_CHECK(entry.completed || !entry.owed);
}

void Ledger::Lend(const Post& post, int change) {
  if (post.operation == Operation::kSend || post.operation == Operation::kWrite) return;
  arena_.Lend(post.buffers, change);
}

}  // namespace metaroce::fuzz
