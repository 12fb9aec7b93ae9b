#ifndef METAROCE_TOOLS_VALIDITY_OPTIONS_H_
#define METAROCE_TOOLS_VALIDITY_OPTIONS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "metaroce/time.h"
#include "transport/wire/codec.h"

namespace metaroce::validity {

struct Options {
  wire::Framing framing = {};
  // Whether the checker sees every packet since each connection began. If not, it cannot say that
  // something was never sent.
  bool complete = true;
  // Whether each host's packets come in the order it sent them. If not, `complete` must be false,
  // and a violation is not reported if a late packet, a long gap or a new connection with old QP
  // numbers would explain it.
  bool ordered = true;
  // Whether padding must be declared, zero and no longer than ours. §8.2 only recommends the first.
  bool strict_padding = false;
  // The most that a desired rate may be; 0 if that is not known.
  uint32_t link_gbps = 0;
  // How many packets, messages and the like to remember, at under 100 bytes each. On reaching it
  // the checker forgets them all, and goes on as with an incomplete capture.
  size_t max_records = size_t{1} << 21;
};

// Counts of what the checker has seen.
struct Totals {
  uint64_t packets = 0;
  uint64_t retransmissions = 0;
  // Without Options::ordered: packets that arrived after a later one of their flow.
  uint64_t overtaken = 0;
  uint64_t datagrams = 0;
  uint64_t receipts = 0;
  uint64_t fsn_wraps = 0;
  uint64_t msn_wraps = 0;
  uint64_t csn_wraps = 0;
  uint64_t timestamp_wraps = 0;
};

// What all the histories of one checker share.
struct Context {
  Options options = {};
  Totals totals = {};
  size_t records = 0;
  Time now = {};

  // Whether enough time has passed since `then` for the sequence numbers of that time to have been
  // reused unseen, after a wrap or by a new connection.
  bool IsStale(Time then) const {
    return !options.ordered && now - then >= std::chrono::milliseconds(10);
  }
};

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_OPTIONS_H_
