// PSP providers on a network whose every packet the test carries, keeps or alters.

#ifndef METAROCE_TESTS_SUPPORT_PSP_NETWORK_H_
#define METAROCE_TESTS_SUPPORT_PSP_NETWORK_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "metaroce/provider.h"
#include "providers/wrappers/psp/psp_provider.h"

namespace metaroce::test {

// Each digit stands for a key.
crypto::Keys KeysNamed(const std::string& digits);

class PspNetwork {
 public:
  static constexpr uint8_t kPlanes = 2;

  struct Packet {
    std::vector<std::byte> bytes;
    size_t from = 0;
    size_t to = 0;
    uint8_t plane = 0;
  };
  // What a host's PSP provider has passed on.
  struct Arrival {
    uint64_t message = 0;
    size_t from = 0;
    size_t at = 0;

    friend auto operator<=>(const Arrival&, const Arrival&) = default;
  };

  // In place of any provider that the host had.
  void Start(size_t host, const std::string& keys = "a", uint64_t lifetime = kPspLifetime);
  void Send(size_t from, size_t to, uint64_t message, uint8_t plane = 0);
  void Deliver(Packet packet);
  // Until none is in flight.
  void DeliverAll();
  // Lets time pass, and then runs each host's timers.
  void Pass(Duration duration);

  Counters CountersOf(size_t host) const;
  Provider& provider(size_t host) { return *hosts_.at(host).provider; }
  static Endpoint EndpointOf(size_t host, uint8_t plane);

  std::deque<Packet> in_flight;
  std::vector<Packet> recorded;  // All that was ever sent.
  std::vector<Arrival> arrivals;
  // Of packets whose nonce an earlier one had, and of messages that arrived damaged.
  size_t repeated_nonces = 0;
  size_t damaged = 0;

 private:
  class Port;
  struct Host {
    Port* port;
    std::unique_ptr<Provider> provider;
  };

  void Poll(size_t host);

  std::map<size_t, Host> hosts_;
  std::set<std::pair<uint32_t, uint64_t>> nonces_;
  Time now_ = Time(std::chrono::hours(1));
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_PSP_NETWORK_H_
