// Judges what hosts send against §9.2. It needs nothing but the packets, from which it learns the
// connections, so it serves a simulation and a capture alike.
//
// Bytes cannot show the rules that compare a field with the sender's inner state: the tag and the
// immediate that the program asked for, an atomic's original value, CE counts, active ports, posted
// CSNs, and which of the timestamps sent was the last to arrive. IP and UDP headers are not its
// job.

#ifndef METAROCE_TOOLS_VALIDITY_CHECKER_H_
#define METAROCE_TOOLS_VALIDITY_CHECKER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "metaroce/time.h"
#include "tools/validity/end_history.h"
#include "tools/validity/options.h"
#include "tools/validity/rules.h"
#include "transport/wire/codec.h"
#include "transport/wire/fragment.h"

namespace metaroce::validity {

// Any number that is the same for all the planes of one device, and differs between devices.
using HostId = uint64_t;

class Checker {
 public:
  explicit Checker(const Options& options = {}) : context_{options} {}
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;

  // Takes any bytes as a PDU sent at `time`, and returns the first rule that it breaks.
  Finding Check(Time time, HostId source, HostId destination, std::span<const std::byte> bytes);

  // Call it before that QP sends. Otherwise its MTU is taken from its first long message.
  void SetMtu(HostId host, uint32_t qp_number, uint32_t mtu) { mtus_[{host, qp_number}] = mtu; }

  // For the packets that follow. A capture may mix encapsulations.
  void SetFraming(const wire::Framing& framing) { context_.options.framing = framing; }

  // Says that a packet went by unseen, so that Options::complete no longer holds.
  void OnMissed() { context_.options.complete = false; }

  const Options& options() const { return context_.options; }
  const Totals& totals() const { return context_.totals; }
  size_t records() const { return context_.records; }

 private:
  using Qp = std::pair<HostId, uint32_t>;

  EndHistory& EndAt(const Qp& from, const Qp& to);
  void ForgetIfOutdated(const Qp& from, const Qp& to, const wire::DataPacket& packet);

  Context context_;
  wire::Reassembly reassembly_;
  std::map<Qp, uint32_t> mtus_;
  std::map<std::pair<Qp, Qp>, EndHistory> ends_;
};

// The headers of a PDU in one line, to go beside a violation.
std::string Summarize(std::span<const std::byte> bytes, const wire::Framing& framing = {});

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_CHECKER_H_
