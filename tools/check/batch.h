// With segmentation or receive offload, a capture shows several PDUs as one UDP datagram. All but
// the last have one size, which the capture does not record.

#ifndef METAROCE_TOOLS_CHECK_BATCH_H_
#define METAROCE_TOOLS_CHECK_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tools/check/frame.h"

namespace metaroce::check {

// Whether the transport type and version are MetaRoCE's.
bool StartsLikePdu(Bytes bytes);

// The size of the PDUs in `datagram`, as shown by a right mCRC: its own if it holds just one.
std::optional<size_t> FindSegmentSize(Bytes datagram);

// Whether the first four bytes are those of our form of PSP.
bool StartsLikePsp(Bytes bytes);

// What stands in the place of the SPI, whatever comes before it. PSP reserves 0, which is returned
// if there are too few bytes.
uint32_t SpiOf(Bytes packet);

// The size of the PSP packets in `datagram`, as shown by their headers: its own if it holds just
// one. Ciphertext passes for the header of a second and last packet once in 2^31 places.
size_t FindPspSegmentSize(Bytes datagram);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_BATCH_H_
