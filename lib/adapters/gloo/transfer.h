// The sends and receives of a buffer, from when they are posted until a wait has counted them.

#ifndef METAROCE_LIB_ADAPTERS_GLOO_TRANSFER_H_
#define METAROCE_LIB_ADAPTERS_GLOO_TRANSFER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/queue_pair.h"

namespace metaroce::gloo_transport {

struct Queue;

struct Transfer {
  Queue* queue = nullptr;
  uint64_t slot = 0;
  std::span<std::byte> bytes = {};
  std::vector<int> sources = {};  // Of an unbound receive.
  uint64_t sequence = 0;          // Of an unbound receive: how many were posted before it.
  int peer = -1;
  uint32_t id = 0;  // This and `region` are set while it is being offered or read.
  std::optional<MemoryRegion> region = {};
  std::optional<uint32_t> offer = {};  // Of a receive: the sender's id.
  std::thread::id bound_sender = {};   // Of a bound send: who posted it.
  uint64_t message = 0;                // Of a small send: PeerConnection::sent() just after it.
  // Of a receive from any: the length of a send that it was reading when that rank left.
  size_t begun_bytes = 0;
  bool has_receipt = false;  // Of a large send: the peer has said that it has read it all.
  bool done = false;
};

// The sends of one buffer, or its receives. Only its group touches it.
struct Queue {
  struct Run {
    int peer;
    size_t count;
    uint64_t message;  // The latest among them.
  };

  std::list<Transfer> pending;
  // In runs, because Gloo's algorithms leave most sends of a bound buffer unawaited.
  std::deque<Run> finished;
  absl::Status error;
  bool aborted = false;
  bool bound = false;  // Whether it has the receives of a bound buffer.
};

bool Accepts(const Transfer& receive, int peer);

// A wait does not say which transfer finished, so those of one peer and slot must count in order,
// though a small one overtakes a large one.
void Finish(Transfer& transfer);
// Whether a finished transfer is waiting to be counted after this one.
bool IsOvertaken(const Transfer& transfer);
// It stays pending, so that no later transfer can be taken for it.
void Fail(Transfer& transfer, const absl::Status& cause);

// The end of a timeout's message.
std::string DescribePending(const Queue& queue);

}  // namespace metaroce::gloo_transport

#endif  // METAROCE_LIB_ADAPTERS_GLOO_TRANSFER_H_
