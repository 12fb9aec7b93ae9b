#ifndef METAROCE_TESTS_SUPPORT_WRITES_H_
#define METAROCE_TESTS_SUPPORT_WRITES_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {

// Writes `size` bytes from a to b, checks them, and returns the virtual time that it took.
Duration TimeAWrite(SimPair& pair, size_t size);

// Writes with an immediate, sends and reads `size` bytes, and checks them.
void MoveEachWay(SimPair& pair, size_t size, Duration limit = std::chrono::seconds(1));

inline double Gbps(uint64_t bytes, Duration time) { return 8.0 * bytes / time.count(); }

// A further pair of QPs that always has more to write. Every write must succeed.
class Stream {
 public:
  Stream(Host& from, Host& to, const QueuePairOptions& options = {});
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { EXPECT_OK(sender.error()); }

  // Runs the network, and returns the payload that arrived meanwhile on each plane.
  std::vector<uint64_t> Run(SimNetwork& network, Duration duration);
  // Likewise, for all planes together.
  double RunForGbps(SimNetwork& network, Duration duration);
  // For a test that runs the network itself.
  void Refill();

 private:
  CompletionQueue cq_;
  Memory source_;
  Memory target_;
  size_t planes_;
  size_t pending_ = 0;

 public:
  QueuePair sender;
  QueuePair receiver;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_WRITES_H_
