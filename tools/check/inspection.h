#ifndef METAROCE_TOOLS_CHECK_INSPECTION_H_
#define METAROCE_TOOLS_CHECK_INSPECTION_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/crypto/keys.h"
#include "tools/check/decryptor.h"
#include "tools/check/frame.h"
#include "tools/check/hosts.h"
#include "tools/validity/checker.h"

namespace metaroce::check {

struct InspectionOptions {
  // Whether the capture has every packet since each connection began, in the order of sending.
  bool strict = false;
  uint32_t link_gbps = 0;
  std::set<validity::Rule> ignored = {};
  // A UDP port besides the default on which everything is MetaRoCE.
  std::optional<uint16_t> port = {};
  // Without any, PSP packets are only counted.
  crypto::Keys keys = {};
};

struct FoundViolation {
  uint64_t frame = 0;  // From 1, as in Wireshark.
  size_t segment = 0;  // From 1 within a batch, and otherwise 0.
  validity::Violation violation = {};
  std::string packet = {};
};

struct SpiCounts {
  uint64_t packets = 0;
  uint64_t handshakes = 0;
  uint64_t decrypted = 0;
};

struct Results {
  uint64_t frames = 0;
  uint64_t other_frames = 0;
  uint64_t truncated_frames = 0;
  uint64_t fragmented_frames = 0;
  uint64_t batches = 0;
  uint64_t packets = 0;  // Checked, and so without the duplicates.
  uint64_t duplicates = 0;
  uint64_t retransmissions = 0;
  uint64_t overtaken = 0;
  uint64_t datagrams = 0;
  uint64_t receipts = 0;
  uint64_t clear_packets = 0;  // Counted only if a key is given.
  uint64_t ignored = 0;        // Violations of the rules that --ignore names.
  // Checked without InspectionOptions::strict, because the checker had missed or forgotten a
  // packet.
  uint64_t not_strict = 0;
  // These too are without the duplicates.
  uint64_t psp_packets = 0;
  uint64_t psp_handshakes = 0;
  uint64_t psp_decrypted = 0;
  // All the PSP packets while none has decrypted, for until then a wrong ICV may be the key's
  // fault. After that, those whose SPI selects a key that was not given.
  uint64_t psp_unchecked = 0;
  std::map<uint32_t, SpiCounts> spis = {};
  bool key_given = false;
  // Whether the file could not be read to its end.
  bool cut_short = false;
  std::map<validity::Rule, uint64_t> broken = {};
  // The first few of each rule.
  std::vector<FoundViolation> first_violations = {};
};

// Picks the MetaRoCE packets out of a capture, and has each judged once.
class Inspection {
 public:
  explicit Inspection(const InspectionOptions& options);

  void Add(const Frame& frame);
  const Results& results() const { return results_; }

 private:
  // Judges by its UDP port and first bytes, for a packet whose mCRC may be wrong.
  bool SeemsMetaRoce(const Payload& payload) const;
  bool SeemsPsp(const Payload& payload) const;
  bool IsDuplicate(const Payload& payload, Bytes pdu);
  bool MisusesHopLimit(const Payload& payload, const wire::Pdu& pdu);
  size_t PspSegmentSize(Bytes datagram);
  void CountPsp(Bytes packet, bool decrypted);
  void JudgePsp(Time time, Payload payload, Bytes packet, size_t segment);
  void OnWrongIcv(Bytes packet, size_t segment);
  void RecordWrongIcvs();
  void Judge(Time time, const Payload& payload, Bytes bytes, size_t segment);
  // Returns whether the violation is one of those to show.
  bool CountViolation(validity::Rule rule);

  std::set<validity::Rule> ignored_;
  validity::Checker checker_;
  Hosts hosts_;
  Decryptor decryptor_;
  std::bitset<1 << 16> ports_;
  std::bitset<1 << 16> psp_ports_;
  // Those of Results::psp_unchecked that our keys should have opened, and the first few of them.
  uint64_t wrong_icv_count_ = 0;
  std::vector<FoundViolation> wrong_icvs_;
  // Sources whose usual hop limit leaves the high bit free.
  std::set<HostAddress> low_hop_limits_;
  // Digests of the latest packets, and of those before them.
  absl::flat_hash_set<uint64_t> latest_;
  absl::flat_hash_set<uint64_t> earlier_;
  Results results_;
};

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_INSPECTION_H_
