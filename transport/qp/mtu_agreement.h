#ifndef METAROCE_TRANSPORT_QP_MTU_AGREEMENT_H_
#define METAROCE_TRANSPORT_QP_MTU_AGREEMENT_H_

#include <cstdint>
#include <optional>

#include "transport/message/failure.h"
#include "transport/qp/connection_context.h"
#include "transport/qp/retries.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// Holds back a connection's first data until its MTU is known to fit a path, and lowers the MTU at
// both ends if it fits none (§2.3.1). The widest plane decides, and the others get fragments.
//
// To lower it, an end proposes a value in a hello. The peer takes that unless it has sent data, and
// answers with the MTU that it then has, which is final. Both may propose at once, and each then
// ends with the lesser. Between its proposal and the answer an end cannot tell what the peer's
// POSNs mean, so it must take no data.
//
// If nothing is learned of the paths, the data goes all the same, and fragments make up for it.
class MtuAgreement {
 public:
  static bool IsNeeded(const ConnectionContext& context);
  // Answers a proposal, for a connection that has dealt with it or is not yet `connected`.
  static void Answer(const ConnectionContext& context, const wire::BaseHeader& proposal,
                     bool connected, const Route& from);

  // Has the planes checked.
  MtuAgreement(ConnectionContext& context, Time now);

  bool has_proposed() const { return proposed_ != 0; }
  // Whether data may flow with the MTU as it is.
  bool IsDone() const;
  void OnPeerNotReady() { retries_.OnNotReady(); }
  // Whether the answer that lets data flow is likely to arrive soon.
  bool expects_answer_soon() const { return has_proposed() && retries_.expects_answer_soon(); }

  // `data_waits` says whether there is a reason to propose.
  Time deadline(bool data_waits) const {
    if (has_proposed()) return retries_.deadline();
    return data_waits && IsDecided() ? Time() : kNever;
  }
  // Returns a failure if it is time to give up.
  std::optional<Failure> HandleTimer(Time now);

 private:
  bool IsDecided() const;

  ConnectionContext& context_;
  uint32_t proposed_ = 0;
  uint32_t asked_ = 0;
  Retries retries_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_MTU_AGREEMENT_H_
