// libpcap refuses a pcapng file whose interfaces differ in link type or snap length, as mergecap's
// do. The format is that of draft-ietf-opsawg-pcapng.

#ifndef METAROCE_TOOLS_CHECK_PCAPNG_H_
#define METAROCE_TOOLS_CHECK_PCAPNG_H_

#include <cstdint>
#include <cstdio>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tools/check/frame.h"

namespace metaroce::check {

// No pcap file starts with this.
inline constexpr int kFirstByteOfPcapng = 0x0a;

// Gives `on_frame` each frame with its LINKTYPE_ value, and leaves Frame::link to it. The error is
// kInvalidArgument if the file does not start as pcapng, kOutOfRange if it ends within a later
// block, and otherwise kDataLoss.
absl::Status ReadPcapng(FILE* file, absl::FunctionRef<void(int link_type, Frame)> on_frame);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_PCAPNG_H_
