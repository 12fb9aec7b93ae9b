// With segmentation or receive offload, a capture shows several PDUs as one UDP datagram. All but
// the last have one size, which the capture does not record.

#ifndef METAROCE_TOOLS_CHECK_BATCH_H_
#define METAROCE_TOOLS_CHECK_BATCH_H_

#include <cstddef>
#include <optional>

#include "tools/check/frame.h"

namespace metaroce::check {

// Whether the transport type and version are MetaRoCE's.
bool StartsLikePdu(Bytes bytes);

// The size of the PDUs in `datagram`, as shown by a right mCRC: its own if it holds just one.
std::optional<size_t> FindSegmentSize(Bytes datagram);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_BATCH_H_
