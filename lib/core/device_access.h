#ifndef METAROCE_LIB_CORE_DEVICE_ACCESS_H_
#define METAROCE_LIB_CORE_DEVICE_ACCESS_H_

#include <functional>

#include "metaroce/device.h"

namespace metaroce::internal {

// Device::Progress() that does not keep the device alive. It returns kNever once that has gone.
std::function<Time()> WeakProgress(
    const Device& device);  // NOLINT(readability-redundant-declaration)

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_ACCESS_H_
