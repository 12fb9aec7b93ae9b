// The rules that one packet shows by itself.

#ifndef METAROCE_TOOLS_VALIDITY_FORM_H_
#define METAROCE_TOOLS_VALIDITY_FORM_H_

#include <cstddef>
#include <span>

#include "tools/validity/options.h"
#include "tools/validity/rules.h"
#include "transport/wire/codec.h"

namespace metaroce::validity {

// `pdu` was made from `bytes`. If nothing is found, it is safe to decode.
Finding CheckForm(std::span<const std::byte> bytes, const wire::Pdu& pdu, const Options& options);

}  // namespace metaroce::validity

#endif  // METAROCE_TOOLS_VALIDITY_FORM_H_
