// A transport for Gloo; see docs/collectives.md. Link metaroce::gloo. Unlike the rest of the
// library it reports errors as Gloo does, with ::gloo::Exception and its subclasses.

#ifndef METAROCE_GLOO_H_
#define METAROCE_GLOO_H_

#include <memory>

#include "gloo/transport/device.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/device.h"

namespace metaroce {

// With the settings of ConfigFromEnvironment().
std::shared_ptr<::gloo::transport::Device> CreateGlooDevice();
// While `timeout` and `hrnr_timeout` have their defaults, Gloo's own timeout takes their place.
std::shared_ptr<::gloo::transport::Device> CreateGlooDevice(const Config& config);
// For a device with an Environment of its own. It must have Progress::kAutomatic.
std::shared_ptr<::gloo::transport::Device> CreateGlooDevice(Device device);

// These throw ::gloo::InvalidOperationException unless CreateGlooDevice() made `device`.

// Counters::planes has the figures of each plane.
Counters GlooCounters(const ::gloo::transport::Device& device);
// For planes(), plane_states(), Drain() and the like. It lives as long as `device`.
Device& DeviceBehind(const ::gloo::transport::Device& device);

}  // namespace metaroce

#endif  // METAROCE_GLOO_H_
