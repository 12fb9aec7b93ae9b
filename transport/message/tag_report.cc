#include "transport/message/tag_report.h"

#include <algorithm>

#include "transport/message/tag_set.h"

namespace metaroce::transport {

// Posting reads no clock, so a request's age counts from the first Watch() or BRNR that saw it. The
// connection may know of an earlier time, and then raises the age.
void SendQueue::Report(Time now, TagReport& report) const {
  report.requests = slots_.pending();
  if (empty()) return;
  const Request& request = requests_.front();
  TagReport::Oldest oldest = {.id = request.options.id,
                              .bytes = request.local.size(),
                              .age = watched_head_ == head_ ? now - head_since_ : Duration::zero(),
                              .operation = request.operation};
  if (rnr_.blocked() && !PostedBefore(head_, rnr_.first_blocked())) {
    oldest.waits_for = TagReport::Wait::kReceive;
    oldest.age = std::max(oldest.age, now - rnr_.since());
  } else if (next_.request != head_ || next_.index > 0) {
    const bool accepted =
        request.HasResponse() && awaits_response() && awaited_.oldest().acknowledged;
    oldest.waits_for = accepted ? TagReport::Wait::kResponse : TagReport::Wait::kAck;
  }
  report.oldest = oldest;
}

std::vector<TagReport> TagSet::Report(Time now) const {
  std::vector<TagReport> reports;
  for (const std::unique_ptr<Tag>& tag : tags_) {
    if (tag == nullptr || tag->sink.muted()) continue;
    const ReceiveQueue& queue = tag->responder.receives();
    reports.push_back({.number = tag->sink.tag(),
                       .peer_waits = queue.peer_waits(),
                       .receives = static_cast<uint32_t>(queue.posted()),
                       .unpolled = static_cast<uint32_t>(tag->sink.unpolled()),
                       .error = error(tag->sink.tag())});
    tag->requests.Report(now, reports.back());
  }
  missed_.ForEach([&](size_t tag) {
    if (Has(tag) || aborted_) return;
    reports.push_back({.number = static_cast<uint8_t>(tag), .exists = false, .peer_waits = true});
  });
  return reports;
}

}  // namespace metaroce::transport
