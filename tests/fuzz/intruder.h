#ifndef METAROCE_TESTS_FUZZ_INTRUDER_H_
#define METAROCE_TESTS_FUZZ_INTRUDER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "metaroce/sim.h"
#include "tests/fuzz/target.h"
#include "tests/support/key_file.h"

namespace metaroce::fuzz {

// A value for psp_key_file, which is most often empty.
inline std::string PickKeyFile(Input& in) {
  static const test::KeyFile kFile;
  return in.OneIn(3) ? kFile.path() : "";
}

// A host without the key. It records packets, and sends them again as they were or altered.
class Intruder {
 public:
  Intruder(Input& in, SimNetwork& network)
      : in_(in), network_(network), provider_(network.AddHost()) {}

  // Call it from the network's tap.
  void Record(const Datagram& datagram) {
    recorded_.emplace_back(std::vector(datagram.bytes.begin(), datagram.bytes.end()),
                           datagram.route);
  }

  void Replay() {
    if (recorded_.empty()) return;
    auto [bytes, route] = recorded_[recorded_.size() - 1 - in_.Any<uint16_t>() % recorded_.size()];
    if (in_.OneIn(2)) {
      std::byte& byte = bytes[in_.Below(bytes.size())];
      byte ^= in_.Any<std::byte>();
    }
    const Datagram datagram = {bytes, route};
    provider_->Send(network_.now(), {&datagram, 1});
    // Nothing that it sends may draw a packet to its address.
    FUZZ_CHECK(provider_->Receive(network_.now()).empty());
  }

 private:
  Input& in_;
  SimNetwork& network_;
  std::unique_ptr<Provider> provider_;
  std::vector<std::pair<std::vector<std::byte>, Route>> recorded_;
};

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_INTRUDER_H_
