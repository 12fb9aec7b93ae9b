#include "transport/message/tag_set.h"

#include <algorithm>

namespace metaroce::transport {

void TagSet::Add(uint8_t tag, const TagOptions& options, wire::Msn first_msn, wire::Csn first_csn) {
  if (tag >= tags_.size()) tags_.resize(tag + 1);
  tags_[tag] = std::make_unique<Tag>(
      Tag{{context_, tag, options.send_depth, *options.send_completions, first_msn, first_csn},
          {context_, tag, options.receive_depth, *options.receive_completions}});
}

void TagSet::Start(wire::Msn first_msn, wire::Csn first_csn) {
  for (const std::unique_ptr<Tag>& tag : tags_) {
    if (tag != nullptr) tag->responder.Start(first_msn, first_csn);
  }
}

absl::Status TagSet::Post(uint8_t tag, const WorkRequest& request) {
  absl::Status status = tags_[tag]->requests.Post(request);
  Update(tag);
  return status;
}

absl::Status TagSet::error(uint8_t tag) const {
  absl::Status status = tags_[tag]->requests.error();
  status.Update(tags_[tag]->responder.error());
  return status;
}

PacketId TagSet::TakePacket() {
  current_ = ready_.FirstFromWrapping(current_);
  const PacketId id = tags_[current_]->requests.TakePacket();
  Update(id.tag);
  return id;
}

bool TagSet::Describe(const PacketId& id, wire::DataPacket& packet) {
  if (tags_[id.tag]->requests.Describe(id, packet)) return true;
  Update(id.tag);
  return false;
}

void TagSet::OnDelivered(const PacketId& id) {
  tags_[id.tag]->requests.OnDelivered(id);
  if (!ready_.Test(id.tag)) Update(id.tag);
}

void TagSet::OnRefused(const PacketId& id, Time now, Duration backoff) {
  tags_[id.tag]->requests.OnRefused(id, now, backoff);
  backing_off_.Set(id.tag);
  deadline_ = std::min(deadline_, now + backoff);
  Update(id.tag);
}

void TagSet::Requeue(const PacketId& id) {
  tags_[id.tag]->requests.Requeue(id);
  Update(id.tag);
}

void TagSet::OnNak(const PacketId& id, wire::AckStatus status) {
  tags_[id.tag]->requests.OnNak(id, status);
  Update(id.tag);
}

// §5.2.2: an unknown tag may be one that the application has yet to create.
Verdict TagSet::Deliver(const wire::DataPacket& packet) {
  if (!Has(packet.meth.tag)) return Verdict::kNoReceive;
  return tags_[packet.meth.tag]->responder.Deliver(packet);
}

void TagSet::OnRnrCancel(uint8_t tag, wire::Csn posted, Time now) {
  if (!Has(tag)) return;
  tags_[tag]->requests.OnRnrCancel(posted, now);
  Update(tag);
}

bool TagSet::HandleTimers(Time now) {
  if (now < deadline_) return false;
  deadline_ = kNever;
  bool failed = false;
  backing_off_.ForEach([&](size_t tag) {
    SendQueue& requests = tags_[tag]->requests;
    requests.HandleTimer(now);
    failed = failed || !requests.error().ok();
    backing_off_.Assign(tag, requests.deadline() != kNever);
    deadline_ = std::min(deadline_, requests.deadline());
    Update(tag);
  });
  return failed;
}

void TagSet::Abort(const Failure& failure) {
  for (const std::unique_ptr<Tag>& tag : tags_) {
    if (tag == nullptr) continue;
    tag->requests.Abort(failure);
    tag->responder.Abort(failure);
  }
  ready_ = backing_off_ = {};
  deadline_ = kNever;
}

}  // namespace metaroce::transport
