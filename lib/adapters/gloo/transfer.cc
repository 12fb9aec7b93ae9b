#include "lib/adapters/gloo/transfer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace metaroce::gloo_transport {

bool Accepts(const Transfer& receive, int peer) {
  return std::find(receive.sources.begin(), receive.sources.end(), peer) != receive.sources.end();
}

void Finish(Transfer& transfer) {
  transfer.done = true;
  transfer.region.reset();
  Queue& queue = *transfer.queue;
  const int peer = transfer.peer;
  const uint64_t slot = transfer.slot;
  for (auto each = queue.pending.begin(); each != queue.pending.end();) {
    if (each->peer != peer || each->slot != slot) {
      ++each;
      continue;
    }
    if (!each->done) return;
    if (queue.finished.empty() || queue.finished.back().peer != peer) {
      queue.finished.push_back({peer, 0, 0});
    }
    Queue::Run& run = queue.finished.back();
    ++run.count;
    run.message = std::max(run.message, each->message);
    each = queue.pending.erase(each);
  }
}

bool IsOvertaken(const Transfer& transfer) {
  const std::list<Transfer>& pending = transfer.queue->pending;
  return std::any_of(pending.begin(), pending.end(), [&](const Transfer& other) {
    return other.done && other.peer == transfer.peer && other.slot == transfer.slot;
  });
}

void Fail(Transfer& transfer, const absl::Status& cause) {
  transfer.region.reset();
  transfer.queue->error.Update(cause);
}

std::string DescribePending(const Queue& queue) {
  if (queue.pending.empty()) return "";
  const Transfer& first = queue.pending.front();
  return absl::StrCat(
      ", with rank ",
      first.peer >= 0 ? absl::StrCat(first.peer) : absl::StrJoin(first.sources, " or "),
      " on slot ", first.slot);
}

}  // namespace metaroce::gloo_transport
