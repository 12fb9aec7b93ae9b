// Packets and traffic to capture, and `metaroce check` to judge them.

#ifndef METAROCE_TESTS_TOOLS_CHECK_SAMPLES_H_
#define METAROCE_TESTS_TOOLS_CHECK_SAMPLES_H_

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/crypto/keys.h"
#include "base/net/psp_header.h"
#include "command.h"
#include "gmock/gmock.h"
#include "tests/providers/wrappers/capture/frames.h"
#include "tests/support/sim_pair.h"
#include "transport/wire/codec.h"

namespace metaroce::cli {

using Records = std::vector<frames::Record>;

template <typename Packet>
std::string Encoded(const Packet& packet, const wire::Framing& framing = {}) {
  std::string bytes(2048, '\0');
  bytes.resize(wire::Encode(packet, framing, reinterpret_cast<std::byte*>(bytes.data())));
  return bytes;
}

// Packet `posn` of a write of 1000 bytes from QP 10 to QP 11, at an MTU of 256.
wire::DataPacket PartOfWrite(uint16_t posn);
// Flips bits of a PDU, and mends its mCRC.
std::string Flipped(std::string pdu, size_t offset, uint8_t bits);

// A key that is the same in each run, and whose SPIs have `selector` as their high bit.
crypto::MasterKey FixedKey(uint8_t number, uint32_t selector = 0);
std::string Sealed(const std::string& payload, const PspHeader& header,
                   const crypto::MasterKey& key = FixedKey(1));

// Every kind of request, of which the first finds no QP and the sends no receive. It connects the
// pair.
void DoEverything(test::SimPair& pair);

// Runs a program that is on the path.
Output RunProgram(const std::vector<std::string>& words);

class CheckCommand : public testing::Test {
 protected:
  std::string PathOf(const std::string& name) const { return directory_.path() + "/" + name; }

  // Returns the path.
  std::string WriteKeys(const crypto::Keys& keys, const std::string& name = "key") const;

  Output Check(const std::string& file_bytes, const std::string& flags = "") const;
  // The JSON report, with the exit status added as "status".
  nlohmann::json Report(const std::string& file_bytes, const std::string& flags = "") const;

 private:
  TemporaryDirectory directory_;
};

}  // namespace metaroce::cli

#endif  // METAROCE_TESTS_TOOLS_CHECK_SAMPLES_H_
