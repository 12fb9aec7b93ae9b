#include "tests/simulation/model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {
namespace {

using Status = CompletionStatus;

bool IsFlush(Status status) {
  return status == Status::kFlushed || status == Status::kCompleteFlushed;
}

bool Announces(const Completion& completion, const Block& buffer, const Request& request) {
  const bool send = request.operation == Operation::kSend;
  const Operation operation = send                                     ? Operation::kReceive
                              : request.operation == Operation::kWrite ? Operation::kReceiveWrite
                                                                       : Operation::kReceiveRead;
  return completion.operation == operation && completion.bytes == request.contents.size() &&
         completion.immediate == request.options.immediate &&
         completion.invalidated_key == request.options.invalidate_key &&
         (completion.solicited || !request.options.solicited) &&
         (!send || buffer.StartsWith(request.contents));
}

}  // namespace

Model::Model(Options options, Graveyard& graveyard, Journal& journal)
    : options_(std::move(options)),
      graveyard_(graveyard),
      journal_(journal),
      receives_(shared() ? *options_.shared_receives : private_receives_),
      seen_word_(options_.word->word()),
      last_word_(seen_word_) {}

void Model::Fail(const Request& request, const std::string& text) {
  journal_.Fail(absl::StrFormat("%s: %s %s", options_.name, Describe(request), text));
}

void Model::Fail(const Completion& completion, const std::string& text) {
  journal_.Fail(absl::StrFormat("%s: %s: %s", options_.name, text, Describe(completion)));
}

const Request* Model::TakerOf(uint64_t receive) {
  for (const Request& request : requests_) {
    if (request.takes_receive() && request.receive == receive) return &request;
  }
  return nullptr;
}

bool Model::ExpectsCompletion() const {
  return std::any_of(requests_.begin(), requests_.end(), [](const Request& request) {
    return !request.completed && request.options.signalled;
  });
}

void Model::OnPosted(Request request) {
  if (request.options.fence) fenced_behind_ = request.id();
  request.fenced_behind = fenced_behind_;
  request.receive = receives_needed_;
  if (request.takes_receive()) ++receives_needed_;
  if (request.is_atomic()) last_word_ = request.after;
  if (request.doom != Doom::kNone) doomed_ = request.id();
  if (request.doom == Doom::kTooLong) receive_error_ = Status::kLocalLengthError;
  if (request.doom == Doom::kBadInvalidation) receive_error_ = Status::kInvalidationError;
  if (request.options.inline_data) graveyard_.Retire(request.local, request.local->size());
  if (responder_left_) RetireRemote(request);
  ++incomplete_;
  requests_.push_back(std::move(request));
}

void Model::ForgetFinished() {
  for (; !requests_.empty(); requests_.pop_front(), ++first_id_) {
    const Request& oldest = requests_.front();
    if (!oldest.landed || !oldest.completed || (oldest.takes_receive() && !oldest.received)) return;
  }
}

// ---- Landing

bool Model::IsInMemory(const Request& request) const {
  if (request.is_atomic()) return request.before == request.after;
  if (request.contents.empty()) return true;
  if (request.operation == Operation::kWrite) return request.remote->StartsWith(request.contents);
  if (request.operation == Operation::kRead) return request.local->StartsWith(request.contents);
  return std::any_of(receives_.pending.begin(), receives_.pending.end(), [&](const auto& entry) {
    return (shared() || entry.first == request.receive) &&
           entry.second.buffer->StartsWith(request.contents);
  });
}

void Model::RequireLanded(Request& request) {
  if (std::exchange(request.landed, true)) return;
  if (request.doom != Doom::kNone) return Fail(request, "was taken to have succeeded");
  if (!IsInMemory(request)) return Fail(request, "should have landed by now, and has not");
  if (!request.contents.empty()) {
    if (!responder_came_) return Fail(request, "was served by an earlier connection");
    responder_heard_ = true;
  }
  graveyard_.Retire(request.remote, request.contents.size());
  // A program may do this once its peer has the bytes, though an ack of them may be missing.
  if (request.operation == Operation::kRead && request.id() % 2 == 0)
    request.remote->DestroyRegion();

  RequireLandedBefore(request.fenced_behind, true);
  const bool waits =
      request.operation == Operation::kRead && (options_.rc_ordering || request.contents.empty());
  if (waits || request.is_atomic()) RequireLandedBefore(request.id(), false);
}

// A read holds nothing back at the responder (§3.3.1).
void Model::RequireLandedBefore(uint64_t id, bool reads_too) {
  for (Request& request : requests_) {
    if (request.id() >= id) return;
    if (!request.landed && (reads_too || request.operation != Operation::kRead)) {
      RequireLanded(request);
    }
  }
}

// What has not been placed by now must never be.
void Model::RetireRemote(Request& request) {
  if (request.remote == nullptr || request.remote->retired()) return;
  const bool write = request.operation == Operation::kWrite;
  if (write && !request.remote->HoldsNothingBut(request.contents)) {
    Fail(request, "left bytes at its target that were never its own");
  }
  const bool refused = write && request.doom != Doom::kNone;
  if (write && !refused && IsInMemory(request)) request.landed = true;
  graveyard_.Retire(request.remote, refused ? 0 : request.contents.size());
}

void Model::WatchWord() {
  if (responder_left_) return;
  const uint64_t word = options_.word->word();
  if (word == std::exchange(seen_word_, word)) return;
  for (Request& request : requests_) {
    if (request.id() == doomed_) break;
    if (!request.is_atomic() || request.landed) continue;
    request.landed = true;
    if (request.after != word) continue;
    RequireLandedBefore(request.fenced_behind, true);
    return RequireLandedBefore(request.id(), false);
  }
  journal_.Fail(options_.name + ": the word holds what no atomics in their order would leave");
}

void Model::Watch() {
  WatchWord();
  if (!options_.rc_ordering && fenced_behind_ <= first_id_) return;
  for (Request& request : requests_) {
    if (request.landed || request.remote == nullptr || request.contents.empty()) continue;
    const bool write = request.operation == Operation::kWrite;
    const Block& target = write ? *request.remote : *request.local;
    if (target.IsWrittenAt(0)) RequireLandedBefore(request.fenced_behind, true);
    if (options_.rc_ordering && target.IsWrittenAt(request.contents.size() - 1)) {
      RequireLandedBefore(request.id() + (write ? 1 : 0), false);
    }
  }
}

// ---- The requester

void Model::OnRequestCompletion(const Completion& completion) {
  if (completion.operation == Operation::kPing) {
    if (pings_-- == 0) Fail(completion, "no ping is pending");
    return;
  }
  const uint64_t index = completion.id - first_id_;
  if (index >= requests_.size() || requests_[index].completed ||
      requests_[index].operation != completion.operation) {
    return Fail(completion, "no such request is pending");
  }
  WatchWord();
  Request& request = requests_[index];
  const bool in_order =
      !options_.unordered_requests || request.options.completion_fence || !completion.ok();
  RequireCompletedBefore(in_order ? request.id() : request.fenced_behind);
  if (!completion.ok()) {
    OnRequestFailure(request, completion);
  } else if (request_failed_ || !request.options.signalled ||
             completion.bytes != request.local->size()) {
    Fail(completion, "it follows a failure, is unsignalled, or has the wrong length");
  } else {
    Succeed(request);
  }
  ForgetFinished();
}

// An unsignalled request that gave no completion has succeeded.
void Model::RequireCompletedBefore(uint64_t id) {
  for (Request& request : requests_) {
    if (request.id() >= id) return;
    if (request.completed) continue;
    if (request.options.signalled || (request_failed_ && !options_.unordered_requests)) {
      return Fail(request, "should have completed by now, and has not");
    }
    Succeed(request);
  }
}

void Model::Succeed(Request& request) {
  if (!request.contents.empty()) requester_heard_ = true;
  RequireLanded(request);
  if (request.is_atomic() && request.local->word() != request.before) {
    Fail(request, "returned the wrong original value");
  }
  Complete(request);
}

void Model::OnRequestFailure(Request& request, const Completion& completion) {
  const Status refusal =
      request.doom == Doom::kTooLong ? Status::kRemoteInvalidRequest : Status::kRemoteAccessError;
  const bool expected =
      request_failed_ ? IsFlush(completion.status)
                      : disturbed_ || (request.id() == doomed_ && completion.status == refusal);
  if (!expected) Fail(completion, "an unexpected error");
  request_failed_ = true;
  completion.status == Status::kCompleteFlushed ? Succeed(request) : Abandon(request);
}

void Model::Abandon(Request& request) {
  // The responder may yet say that the read was served, when its buffer is no longer there to see.
  if (request.operation == Operation::kRead && request.doom == Doom::kNone && IsInMemory(request)) {
    request.landed = true;
  }
  Complete(request);
}

void Model::Complete(Request& request) {
  request.completed = true;
  --incomplete_;
  const bool source =
      request.operation == Operation::kSend || request.operation == Operation::kWrite;
  if (source && !request.options.inline_data && !request.local->StartsWith(request.contents)) {
    Fail(request, "had its source changed");
  }
  graveyard_.Retire(request.local,
                    request.doom == Doom::kNone || source ? request.local->size() : 0);
}

// ---- The responder

void Model::OnReceiveCompletion(const Completion& completion) {
  const auto found = receives_.pending.find(completion.id);
  if (found == receives_.pending.end()) return Fail(completion, "no such receive is pending");
  const Receive& receive = found->second;
  if (!shared() && found != receives_.pending.begin() &&
      (!options_.unordered_receives || receive.completion_fence)) {
    Fail(completion, "it overtook an earlier receive");
  }
  WatchWord();
  completion.ok() ? OnReceiveSuccess(completion, receive) : OnReceiveFailure(completion, receive);
  receives_.pending.erase(found);
  ForgetFinished();
}

// On an unordered tag with shared receives, only a success shows which message it was.
Request* Model::MessageOf(const Completion& completion, const Block& buffer) {
  for (Request& request : requests_) {
    if (!request.takes_receive() || request.received) continue;
    if (shared() ? !options_.unordered_receives || Announces(completion, buffer, request)
                 : request.receive == completion.id) {
      return &request;
    }
  }
  return nullptr;
}

void Model::OnReceiveSuccess(const Completion& completion, const Receive& receive) {
  Request* const request = MessageOf(completion, *receive.buffer);
  if (request == nullptr || !Announces(completion, *receive.buffer, *request)) {
    return Fail(completion, "it, or its buffer, is not that of the message due");
  }
  RequireLanded(*request);
  request->received = true;
  if (!options_.unordered_receives || receive.completion_fence) {
    RequireLandedBefore(request->id(), false);
    for (const Request& earlier : requests_) {
      if (&earlier == request || receive_failed_) break;
      if (earlier.takes_receive() && !earlier.received) Fail(earlier, "was overtaken at the peer");
    }
  }
  if (request->victim != nullptr) invalidated_ = request->victim;
  graveyard_.Retire(receive.buffer, request->operation == Operation::kSend ? completion.bytes : 0);
}

void Model::OnReceiveFailure(const Completion& completion, const Receive& receive) {
  receive_failed_ = true;
  // A requester that has stopped refuses the answer to a later read with immediate.
  const bool follows_doom =
      doomed_ && (IsFlush(completion.status) || completion.status == Status::kRemoteOperationError);
  if (completion.status == receive_error_) {
    receive_error_.reset();
  } else if (!follows_doom && !disturbed_) {
    Fail(completion, "an unexpected error");
  }
  if (Request* request = MessageOf(completion, *receive.buffer)) {
    request->received = true;
    if (request->id() < doomed_ && !disturbed_) Fail(*request, "lost its receive to a later error");
  }
  Abandon(completion.id, receive);
}

void Model::Abandon(uint64_t id, const Receive& receive) {
  // The requester may yet say that a send landed here.
  for (Request& request : requests_) {
    if (request.operation == Operation::kSend && request.doom == Doom::kNone &&
        (shared() || request.receive == id) && receive.buffer->StartsWith(request.contents)) {
      request.landed = true;
    }
  }
  graveyard_.Retire(receive.buffer, receive.buffer->size());
}

// ---- Connecting and resetting

void Model::DestroyARegion(Dice& dice) {
  if (dice.Chance(0.2) && !private_receives_.pending.empty()) {
    return private_receives_.pending.begin()->second.buffer->DestroyRegion();
  }
  if (requests_.empty()) return;
  Request& request = requests_[dice.Below(requests_.size())];
  if (request.remote == nullptr || dice.Chance(0.2)) return request.local->DestroyRegion();
  request.remote->DestroyRegion();
  RetireRemote(request);
}

void Model::OnResponderCame() {
  RequireNothingLanded();
  responder_came_ = true;
}

void Model::RequireNothingLanded() {
  for (const Request& request : requests_) {
    if (request.operation == Operation::kWrite && request.remote->IsWrittenAt(0)) {
      Fail(request, "was served by an earlier connection");
    }
  }
}

void Model::OnRequesterLeft(bool flushed) {
  WatchWord();
  if (flushed) {
    RequireCompletedBefore(next_id());
    if (pings_ > 0) journal_.Fail(options_.name + ": a reset left a ping pending");
  }
  pings_ = 0;
  for (Request& request : requests_) {
    if (!request.completed) Abandon(request);
  }
}

void Model::OnResponderLeft(bool flushed) {
  if (flushed && !private_receives_.pending.empty()) {
    journal_.Fail(options_.name + ": a reset left a receive pending");
  }
  for (const auto& [id, receive] : std::exchange(private_receives_.pending, {})) {
    Abandon(id, receive);
  }
  WatchWord();
  responder_left_ = true;
  graveyard_.Retire(options_.word, sizeof(uint64_t));
  for (Request& request : requests_) RetireRemote(request);
}

std::string Model::Awaited() const {
  for (const Request& request : requests_) {
    if (!request.completed) return "the completion of " + Describe(request);
    if (disturbed_) continue;
    if (request.takes_receive() && !request.received && (!doomed_ || request.id() < doomed_)) {
      return "the receive of " + Describe(request);
    }
  }
  if (!disturbed_ && (receive_error_ || (doomed_ && !private_receives_.pending.empty()))) {
    return "the failure of its receives";
  }
  return pings_ > 0 ? "the completion of a ping" : "";
}

}  // namespace metaroce::simulation
