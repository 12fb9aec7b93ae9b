// Each changes one field of a valid packet, mostly by a little.

#ifndef METAROCE_TESTS_FUZZ_DISTORT_H_
#define METAROCE_TESTS_FUZZ_DISTORT_H_

#include <cstddef>
#include <span>

#include "tests/fuzz/target.h"
#include "transport/wire/packets.h"

namespace metaroce::fuzz {

inline constexpr size_t kMaxPayloadBytes = 1024;

// Bytes that no region starts out with.
std::span<const std::byte> Payload(size_t size);

void Distort(Input& in, wire::DataPacket& packet);
void Distort(Input& in, wire::AckPacket& ack);
void Distort(Input& in, wire::RnrCancelPacket& cancel);
void Distort(Input& in, wire::ControlPacket& packet);

}  // namespace metaroce::fuzz

#endif  // METAROCE_TESTS_FUZZ_DISTORT_H_
