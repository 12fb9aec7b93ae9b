#ifndef METAROCE_PROVIDERS_WRAPPERS_PSP_SEALER_H_
#define METAROCE_PROVIDERS_WRAPPERS_PSP_SEALER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/crypto/psp_packet.h"
#include "metaroce/provider.h"
#include "providers/wrappers/psp/nonces.h"

namespace metaroce::psp {

// Encrypts packets straight into a provider's outbox. Nothing else sends through that provider.
class Sealer {
 public:
  explicit Sealer(Provider& provider)
      : provider_(provider), outbox_(provider.outbox()), max_bytes_(provider.info().max_pdu) {}

  // Takes the nonce `next` of the range, which must have one left, and advances `next`.
  void Add(Time now, const KeyedRange& nonces, uint64_t& next, PspContent content,
           std::span<const std::byte> payload, const Route& route) {
    const PspHeader header = nonces.range.Header(content, static_cast<uint32_t>(next++));
    const size_t size = payload.size() + kPspOverheadBytes;
    if (size > max_bytes_ || !outbox_.HasRoom(1, size)) Flush(now);
    if (size <= max_bytes_) [[likely]] {
      crypto::SealPsp(*nonces.cipher, header, payload, outbox_.next());
      return outbox_.Commit(size, route);
    }
    // It may not fit a buffer of the outbox, and yet one plane may carry it.
    std::vector<std::byte> packet(size);
    crypto::SealPsp(*nonces.cipher, header, payload, packet.data());
    const Datagram datagram = {packet, route};
    provider_.Send(now, {&datagram, 1});
  }

  void Flush(Time now) {
    if (outbox_.empty()) return;
    provider_.Send(now, outbox_.datagrams());
    outbox_.Clear();
  }

 private:
  Provider& provider_;
  Outbox& outbox_;
  size_t max_bytes_;
};

}  // namespace metaroce::psp

#endif  // METAROCE_PROVIDERS_WRAPPERS_PSP_SEALER_H_
