// Probes are echo packets (§8.7.1), moved straight through a provider. A queue pair would hide the
// faults: it leaves bad planes, chooses its own paths, and lowers its MTU to the least.

#ifndef METAROCE_TOOLS_PING_ECHO_PORT_H_
#define METAROCE_TOOLS_PING_ECHO_PORT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include <array>
#include "absl/functional/function_ref.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "tools/ping/side.h"
#include "transport/wire/codec.h"

namespace metaroce::ping {

inline constexpr uint32_t kMaxCount = 100'000;
inline constexpr size_t kLeastProbeBytes = 64;
// Above any jumbo frame.
inline constexpr size_t kMostProbeBytes = 16 << 10;
// A PDU is a whole number of these (§4.1).
inline constexpr size_t kSizeStep = 4;

// kWarmUp probes come before any measuring, and kCounted ones measure loss and RTT. A small kMarker
// follows each kSize: if only markers return, that size is being dropped. kStream measures the
// rate.
enum class Purpose : uint8_t { kWarmUp, kCounted, kSize, kMarker, kStream };

struct Probe {
  // These five are the start of the payload, and the rest is zeros.
  Purpose purpose = Purpose::kWarmUp;
  uint8_t client_port = 0;
  uint8_t server_port = 0;
  uint8_t path = 0;  // The entropy value, both ways.
  uint32_t sequence = 0;

  size_t bytes = kLeastProbeBytes;  // Of the PDU.
  wire::Timestamp sent = {};
  IpAddress source = {};  // Of one that was received.
};

enum class Role : uint8_t { kClient, kServer };

// A client's sends requests and receives responses, and a server's the reverse.
class EchoPort {
 public:
  // The provider and the sides must outlive it.
  EchoPort(Provider& provider, Role role, const Side& ours, const Side& theirs,
           const TransportConfig& config);

  // Probes that are flushed together may share a segmented send and be lost together. One that our
  // port cannot carry is dropped.
  void Queue(Time now, const Probe& probe);
  void Flush(Time now);

  // Calls `take` with the peer's probes in one burst, all between ports that exist. Returns whether
  // there was a burst.
  bool Receive(Time now, absl::FunctionRef<void(const Probe&)> take);

 private:
  Provider& provider_;
  bool client_;
  const Side& ours_;
  const Side& theirs_;
  uint8_t traffic_class_;
  uint16_t flow_count_;
  wire::Framing framing_;
  std::vector<std::byte> payload_;
};

// The server's part: it sends each probe back, and counts in `ours` those that measure loss.
class Responder {
 public:
  // The provider and the sides must outlive it.
  Responder(Provider& provider, Side& ours, const Side& theirs, const TransportConfig& config)
      : port_(provider, Role::kServer, ours, theirs, config), ours_(ours), theirs_(theirs) {}

  // Answers one burst. Returns how many probes it had.
  size_t Step(Time now);

 private:
  void Count(const Probe& probe);

  EchoPort port_;
  Side& ours_;
  const Side& theirs_;
  std::array<std::array<std::vector<bool>, kMaxPlanes>, kMaxPlanes> counted_;
};

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_ECHO_PORT_H_
