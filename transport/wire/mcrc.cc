#include "transport/wire/mcrc.h"

#include <isa-l/crc.h>

namespace metaroce::wire {

// ISA-L picks the widest carry-less multiply that the processor has.
uint32_t Mcrc(std::span<const std::byte> bytes) {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace metaroce::wire
