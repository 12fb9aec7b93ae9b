// The model: what the API promises of one stream, which is one direction of one tag during one
// connection.
//
// It predicts no timing. Each thing that a program can see (a completion, a changed atomic word,
// the first or last byte of a message) proves that certain requests have "landed", meaning that
// their data is in memory, and the model then checks that it is. It overwrites what it has checked,
// so nothing can land twice unnoticed. Each request has memory of its own, apart from the atomics,
// which share a word and take it through values that never repeat.

#ifndef METAROCE_TESTS_SIMULATION_MODEL_H_
#define METAROCE_TESTS_SIMULATION_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "metaroce/request.h"
#include "tests/simulation/journal.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/work.h"

namespace metaroce::simulation {

class Model {
 public:
  struct Options {
    std::string name = {};
    bool unordered_requests = false;
    bool unordered_receives = false;
    bool rc_ordering = false;
    Receives* shared_receives = nullptr;
    BlockPtr word = {};  // At the responder, for the atomics.
  };

  Model(Options options, Graveyard& graveyard, Journal& journal);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const Options& options() const { return options_; }
  Receives& receives() { return receives_; }
  uint64_t next_id() const { return first_id_ + requests_.size(); }
  // How many requests have taken a receive, or will.
  uint64_t receives_needed() const { return receives_needed_; }
  const Request* TakerOf(uint64_t receive);
  // What the word holds after all the atomics so far.
  uint64_t last_word() const { return last_word_; }
  // The last block whose key was seen to be invalidated.
  const BlockPtr& invalidated() const { return invalidated_; }
  // Requests not known to have completed, and whether any of them is sure to give a completion.
  size_t incomplete() const { return incomplete_; }
  bool ExpectsCompletion() const;
  bool doomed() const { return doomed_.has_value(); }
  bool disturbed() const { return disturbed_; }
  bool request_failed() const { return request_failed_; }
  // Whether that end is sure to have had a packet of the other's.
  bool requester_heard() const { return requester_heard_; }
  bool responder_heard() const { return responder_heard_; }

  void OnPosted(Request request);
  void OnPinged() { ++pings_; }
  void OnRequestCompletion(const Completion& completion);
  void OnReceiveCompletion(const Completion& completion);
  // Looks at memory, as a program might that has no completion to go by.
  void Watch();

  // The program has done something after which anything may fail. What succeeds must be right.
  void Disturb() { disturbed_ = true; }
  // Of some request or receive that is pending. The stream must be disturbed.
  void DestroyARegion(Dice& dice);

  // Until then the responder's QP belongs to an earlier connection, and nothing may land.
  void OnResponderCame();
  void RequireNothingLanded();
  // Call each after the completions that the reset or the destruction gave. Only a reset gives one
  // for everything that was pending. From then on the library may not access that end's memory.
  void OnRequesterLeft(bool flushed);
  void OnResponderLeft(bool flushed);

  // What has yet to happen; empty if nothing.
  std::string Awaited() const;

 private:
  bool shared() const { return options_.shared_receives != nullptr; }
  void Fail(const Request& request, const std::string& text);
  void Fail(const Completion& completion, const std::string& text);
  void ForgetFinished();

  // Landing.
  bool IsInMemory(const Request& request) const;
  void RequireLanded(Request& request);
  void RequireLandedBefore(uint64_t id, bool reads_too);
  void WatchWord();
  void RetireRemote(Request& request);

  // The requester.
  void RequireCompletedBefore(uint64_t id);
  void Succeed(Request& request);
  void OnRequestFailure(Request& request, const Completion& completion);
  void Abandon(Request& request);
  void Complete(Request& request);

  // The responder.
  Request* MessageOf(const Completion& completion, const Block& buffer);
  void OnReceiveSuccess(const Completion& completion, const Receive& receive);
  void OnReceiveFailure(const Completion& completion, const Receive& receive);
  void Abandon(uint64_t id, const Receive& receive);

  Options options_;
  Graveyard& graveyard_;
  Journal& journal_;
  std::deque<Request> requests_;
  Receives private_receives_;
  Receives& receives_;
  uint64_t first_id_ = 0;
  uint64_t receives_needed_ = 0;
  uint64_t fenced_behind_ = 0;
  uint64_t seen_word_;
  uint64_t last_word_;
  BlockPtr invalidated_;
  size_t incomplete_ = 0;
  size_t pings_ = 0;
  std::optional<uint64_t> doomed_;
  // The completion still expected from the receive of a send that must fail.
  std::optional<CompletionStatus> receive_error_;
  bool disturbed_ = false;
  bool responder_came_ = false;
  bool responder_left_ = false;
  bool requester_heard_ = false;
  bool responder_heard_ = false;
  bool request_failed_ = false;
  bool receive_failed_ = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_MODEL_H_
