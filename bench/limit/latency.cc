#include <array>

#include "base/clock.h"
#include "base/status.h"
#include "bench/limit/limit.h"
#include "bench/limit/socket.h"

namespace metaroce::bench {
namespace {

absl::Status Ping(Socket& socket, Duration duration, RoundTrips& round_trips) {
  std::array<std::byte, kLimitPingBytes> message = {};
  // The other end sends first, which shows that it is ready.
  METAROCE_RETURN_IF_ERROR(socket.Receive(message).status());
  Time start = Now();
  for (const Time end = start + duration; start < end;) {
    METAROCE_RETURN_IF_ERROR(socket.Send(message));
    METAROCE_RETURN_IF_ERROR(socket.Receive(message).status());
    const Time now = Now();
    round_trips.Add(now - start);
    start = now;
  }
  return absl::OkStatus();
}

absl::Status Pong(Socket& socket) {
  std::array<std::byte, kLimitPingBytes> message = {};
  while (true) {
    METAROCE_RETURN_IF_ERROR(socket.Send(message));
    METAROCE_RETURN_IF_ERROR(socket.Receive(message).status());
  }
}

}  // namespace

absl::StatusOr<RoundTrips> MeasureLatencyLimit(const LimitOptions& options) {
  METAROCE_ASSIGN_OR_RETURN(auto sockets, Socket::OpenPair());
  RoundTrips round_trips;
  METAROCE_RETURN_IF_ERROR(RunBothEnds(
      options.cpus, [&] { return Ping(sockets.first, options.duration, round_trips); },
      [&] { return Pong(sockets.second); }));
  return round_trips;
}

}  // namespace metaroce::bench
