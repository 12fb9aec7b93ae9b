#ifndef METAROCE_TOOLS_CHECK_CAPTURE_READER_H_
#define METAROCE_TOOLS_CHECK_CAPTURE_READER_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tools/check/frame.h"

namespace metaroce::check {

// Gives `on_frame` each frame of a pcap or pcapng file, gzipped or not, or with "-" of standard
// input. The error is kDataLoss if the file starts well, and then is cut short or damaged.
absl::Status ReadCapture(const std::string& path, absl::FunctionRef<void(const Frame&)> on_frame);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_CAPTURE_READER_H_
