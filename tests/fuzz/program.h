#ifndef METAROCE_TESTS_FUZZ_PROGRAM_H_
#define METAROCE_TESTS_FUZZ_PROGRAM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metaroce/metaroce.h"
#include "metaroce/sim.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/ledger.h"
#include "tests/fuzz/peer.h"
#include "tests/fuzz/target.h"

namespace metaroce::fuzz {

// Plays the program that uses the engine, through the public API. The input chooses its settings,
// and the arguments of each call.
class Program {
 public:
  Program(Input& in, SimNetwork& network, const std::string& key_file);

  Arena& arena() { return arena_; }
  size_t planes() const { return device_.plane_states().size(); }
  bool troubled() const { return !connected_ || !qp_->error().ok(); }

  void Connect(Peer& peer);
  void PostRequest();
  void PostReceives();
  void Ping();
  void Poll();

  // Each destroys the thing, or makes it if it is not there.
  void ToggleRegion();
  void ToggleTag();
  // Drains a plane, or restores it.
  void TogglePlane();

  void Abort();
  void Reset();
  // Destroys the QP with its tags, which leaves it lingering, and makes another.
  void Replace();
  // Aborts, after which nothing may be pending.
  void Finish();

 private:
  struct Lane {
    Tag* tag = nullptr;
    QueuePairOptions options = {};
  };

  QueuePairOptions PickOptions();
  const Lane& PickLane();
  std::vector<LocalBuffer> PickBuffers(size_t size);
  RequestOptions PickRequestOptions(Operation operation);
  absl::Status Post(Tag& tag, const Ledger::Post& post, const RequestOptions& options);
  void CreateQueuePair();
  void CreateTag(size_t index);
  void DestroyTag(size_t index);
  void Drain(CompletionQueue& cq);

  Input& in_;
  Device device_;
  ProtectionDomain domain_;
  ProtectionDomain other_domain_;
  Arena arena_;
  Ledger ledger_;
  CompletionQueue cq_;
  // It may overflow, and after that the tags that use it need not complete anything.
  CompletionQueue small_cq_;
  std::vector<uint8_t> on_small_cq_;
  bool overflowed_ = false;
  SharedReceiveQueue shared_;
  bool connected_ = false;
  std::optional<QueuePair> qp_;
  std::array<std::optional<Tag>, kTags.size()> tags_;
  std::array<Lane, kTags.size()> lanes_;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_PROGRAM_H_
