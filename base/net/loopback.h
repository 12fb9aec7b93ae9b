// Every network namespace of every host has 127.0.0.1, so an address alone does not tell that a
// peer on loopback is out of reach.

#ifndef METAROCE_BASE_NET_LOOPBACK_H_
#define METAROCE_BASE_NET_LOOPBACK_H_

#include <cstdint>
#include <span>

#include "metaroce/address.h"

// A macro, so that it can end a string literal.
#define METAROCE_NAME_THE_PLANES \
  "as in METAROCE_PLANES=eth0 or --planes eth0; `metaroce devices` says which"

namespace metaroce {

inline constexpr const char* kOnLoopbackAlone =
    "this device is on loopback alone, which reaches no other host or network namespace; name the "
    "planes at both ends, " METAROCE_NAME_THE_PLANES;

// Whether there are planes, and all are on loopback.
bool AreAllLoopback(std::span<const Endpoint> planes);

// Stands for the calling thread's loopback interface: 16 bits for the kernel's boot, and 16 for the
// network namespace. A half is 0 if it is unknown.
uint32_t LoopbackId();
// False if that cannot be told.
bool AreDifferentLoopbacks(uint32_t a, uint32_t b);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_LOOPBACK_H_
