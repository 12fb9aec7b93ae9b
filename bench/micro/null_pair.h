#ifndef METAROCE_BENCH_MICRO_NULL_PAIR_H_
#define METAROCE_BENCH_MICRO_NULL_PAIR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <utility>
#include "metaroce/metaroce.h"
#include "metaroce/provider.h"

namespace metaroce::bench {

struct Shape {
  size_t message_bytes = size_t{1} << 20;
  size_t qps = 1;
  size_t tags = 1;     // On each QP.
  size_t regions = 1;  // At each end. All cover the same memory, and messages take them in turn.
  Operation operation = Operation::kWrite;  // Or a send, or a read.
  bool lists = true;  // Whether consecutive requests of a tag are posted as one list.
};

// Two devices on null providers and virtual time. One keeps every tag busy with messages for the
// other, so all that runs is the library. An error throws.
class NullPair {
 public:
  explicit NullPair(const Shape& shape);

  // Goes on until at least so many more messages have completed, and returns how many did.
  uint64_t Stream(uint64_t messages);
  // For a pair that is drained, and whose operation is a send: passes one back and forth.
  void Bounce(uint64_t round_trips);
  // Lets all that are under way complete. None follows.
  void Drain();

  // Destroys the device that receives, and then the one that sends. Nothing else may follow.
  void DestroyAnEnd() { ends_.pop_back(); }

  uint64_t packets() const;
  uint64_t resent() const;
  uint64_t messages_under_way() const { return under_way_; }
  // Whether the target's memory is like the source's.
  bool delivered() const { return ends_[0].memory == ends_[1].memory; }

 private:
  struct End {
    Device device;
    ProtectionDomain domain;
    CompletionQueue cq;
    std::vector<std::byte> memory = {};
    std::vector<MemoryRegion> regions = {};
    std::vector<Tag> tags = {};
  };

  void AddEnd(std::unique_ptr<Provider> provider);
  void AddQueuePair();
  void Post(uint64_t tag);
  void PostList();
  void PostReceive(uint64_t tag);
  uint64_t Step(bool refill);

  Shape shape_;
  Time now_ = Time(std::chrono::seconds(1));
  std::vector<End> ends_;
  std::vector<Completion> batch_;
  std::vector<WorkRequest> list_;  // Of one tag, and not yet posted.
  size_t next_region_ = 0;
  uint64_t under_way_ = 0;
};

// Two providers that hand each other their buffers, with no copy and no system call, in bursts as
// large as udp's. Both belong to one thread.
std::pair<std::unique_ptr<Provider>, std::unique_ptr<Provider>> OpenNullProviders();

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_MICRO_NULL_PAIR_H_
