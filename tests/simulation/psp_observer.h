#ifndef METAROCE_TESTS_SIMULATION_PSP_OBSERVER_H_
#define METAROCE_TESTS_SIMULATION_PSP_OBSERVER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/crypto/psp_packet.h"
#include "lib/config/key_file.h"
#include "tests/simulation/journal.h"

namespace metaroce::simulation {

// Reads the packets of a run under PSP, with nothing but the key file.
class PspObserver {
 public:
  PspObserver(const std::string& key_file, Journal& journal)
      : key_(ReadKeyFile(key_file).value().front()), journal_(journal) {}

  // For each packet as a host sends it, which must be authentic and have a new nonce. Returns its
  // PDU, until the next call, or nothing for a handshake.
  std::optional<std::span<const std::byte>> Open(std::span<const std::byte> packet) {
    const PspHeader header = PspHeader::Read(packet).value_or(PspHeader());
    if (!nonces_.emplace(header.spi, header.iv).second) journal_.Fail("a nonce was used twice");
    std::unique_ptr<crypto::AesGcm>& cipher = ciphers_[header.spi];
    if (cipher == nullptr) cipher = crypto::AesGcm::Make(key_.ForSpi(header.spi));
    copy_.assign(packet.begin(), packet.end());
    const auto payload = header.spi == 0 ? std::nullopt : crypto::OpenPsp(*cipher, copy_);
    if (!payload) journal_.Fail("a packet is not PSP under the key");
    if (header.content != PspContent::kPdu) return std::nullopt;
    return payload;
  }

 private:
  crypto::MasterKey key_;
  Journal& journal_;
  std::map<uint32_t, std::unique_ptr<crypto::AesGcm>> ciphers_;
  std::set<std::pair<uint32_t, uint64_t>> nonces_;
  std::vector<std::byte> copy_;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_PSP_OBSERVER_H_
